# HM3D-AutoVLN (Chen et al., 2022): pretrain on generated episodes alone.
data:
  train:
    main: {pretrain: false}
    generated: {dataset: reverie, root: HM3D}  # the authors' release, or the --out of `vlnlab autovln generate`
  views:
    path: R2R/features/view_timm_imagenet_vitb16
    obtain: the data link in the README of https://github.com/cshizhe/HM3DAutoVLN, or `vlnlab features extract`
  objects:
    obtain: the data link in the README of https://github.com/cshizhe/HM3DAutoVLN, or `vlnlab features extract`
model:
  text: {max_tokens: 100}
  duet: {own_object_projection: true}
pretrain:
  steps: 100000
  batch_size: 64
  tasks: {mrc: 0}
  model:
    text: {max_tokens: 100}
    navigation: {train_objects: 50}
finetune: {batch_size: 8}
