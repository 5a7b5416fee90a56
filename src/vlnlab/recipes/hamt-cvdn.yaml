extends: [parts/hamt, parts/from-r2r, parts/cvdn]
model:
  hamt: {text_update: static, action: plain}
finetune: {batch_size: 4}
