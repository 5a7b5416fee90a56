extends: parts/duet
data:
  dataset: reverie
  objects:
    path: REVERIE/features/obj.avg.top3.min80_vit_base_patch16_224_imagenet.hdf5
    obtain: the data link in the README of https://github.com/cshizhe/VLN-DUET
pretrain:
  off_path_share: 0.4
  tasks: {og: 1}
