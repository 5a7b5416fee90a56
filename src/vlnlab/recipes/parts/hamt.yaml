# HAMT as published (Chen et al., 2021). Its R2R configuration starts from random weights.
backbone: hamt
data:
  views:
    path: R2R/features/pth_vit_base_patch16_224_imagenet.hdf5
    encoder: google/vit-base-patch16-224
    obtain: the data link in the README of https://github.com/cshizhe/VLN-HAMT
  monitor: [sr, spl]
pretrain:
  steps: 200000
  batch_size: 64  # 16 on each of 4 GPUs
  validate_every: 5000
  tasks: {mlm: 5, mrm: 2, itm: 2, sap: 1, sar: 1, sprel: 1}
  model:
    feature_dropout: 0.0
    freeze_text: false
    text: {max_tokens: 100, keep: first}
    hamt: {text_update: cross, action: text, stop: token, freeze_history: false, panorama_dropout: false, adapter_dropout: [0.1, 0.1]}
finetune:
  algorithm: a2c
  steps: 300000
  batch_size: 8
  imitation_weight: 0.2
