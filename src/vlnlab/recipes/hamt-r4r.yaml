# The script's intended values; misspelt flags made the released run use others.
extends: [parts/hamt, parts/from-r2r, parts/r4r]
model:
  text: {max_tokens: 100}
  hamt: {text_update: static, action: plain}
finetune: {batch_size: 4}
