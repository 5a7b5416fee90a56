# DUET as published (Chen et al., 2022).
backbone: duet
lxmert: pretrained/LXMERT/model_LXRT.pth
data:
  views:
    path: R2R/features/pth_vit_base_patch16_224_imagenet.hdf5
    encoder: google/vit-base-patch16-224
    obtain: the data link in the README of https://github.com/cshizhe/VLN-DUET
  monitor: [spl]
model:
  text: {max_tokens: 200}
pretrain:
  steps: 100000
  validate_every: 2500
  max_nodes: 21
  blank: false
  goal_share: 0.2
  tasks: {mlm: 1, mrc: 1, sap: 1}
  model:
    feature_dropout: 0.0
    navigation: {true_distances: true}
    duet: {relative_angles: false}
finetune:
  algorithm: dagger
  steps: 200000
  batch_size: 8
  imitation_weight: 0.2
