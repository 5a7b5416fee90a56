# VLN-SIG on HAMT: CLIP features, a feature adapter and MTM.
extends: parts/sig
data:
  views:
    path: R2R/features/vit-16.hdf5
    encoder: openai/clip-vit-base-patch16
    obtain: the feature link in the README of https://github.com/jialuli-luka/VLN-SIG
model:
  hamt: {adapter: true}
pretrain:
  steps: 480000
  batch_size: 64  # 32 on each of 2 GPUs
  tasks: {mtm: 3}
