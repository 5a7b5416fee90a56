extends: [parts/hamt, parts/from-r2r]
data:
  dataset: reverie
  monitor: [spl, rgspl]
  objects:
    path: REVERIE/features/obj_pth_vit_base_patch16_224_imagenet_r2r.e2e.ft.22k.hdf5
    width: 768
    obtain: the data link in the README of https://github.com/cshizhe/VLN-HAMT
model:
  navigation: {train_objects: 20, max_objects: 20}
  hamt: {text_update: none, action: history}
finetune: {steps: 200000}
