extends: sig-duet-r2r
data:
  views:
    path: R2R/features/vit-16.hdf5
    encoder: openai/clip-vit-base-patch16
    obtain: the feature link in the README of https://github.com/jialuli-luka/VLN-SIG
