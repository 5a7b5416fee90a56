extends: [parts/hamt, parts/rxr]
data:
  views: {path: R2R/features/pth_vit_base_patch32_224_clip.hdf5, encoder: openai/clip-vit-base-patch32}
model:
  freeze_text: true
  hamt: {text_update: static, action: plain, freeze_history: true}
pretrain: {batch_size: 8}
finetune: {validate_every: 2000}
