# HM3D-AutoVLN (Chen et al., 2022): pretrain on generated episodes alone.
# The stores and the connectivity folder must cover both the generated buildings and Matterport's.
data:
  train:
    main: {pretrain: false}
    generated: {dataset: reverie, file: HM3D/annotations/ade20k_pseudo3d_depth2_epoch_94_beam0.jsonl}
  views: {path: HM3D/features/views, obtain: a view store of the generated buildings and of Matterport}
  objects: {path: HM3D/features/objects, obtain: an object store of the generated buildings and of Matterport}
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
