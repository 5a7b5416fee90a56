extends: [parts/hamt, parts/prevalent]
model:
  freeze_text: true
  hamt: {freeze_history: true}
finetune: {validate_every: 2000}
