extends: [parts/duet, parts/soon, parts/autovln]
data:
  train:
    generated: {weight: 0.0}
  objects: {path: SOON/features/obj2d_ade20k_timm_vitb16}
  # Training's pseudo-labels must be those made for these objects.
  files: {train: SOON/annotations/bert_enc/train_enc_pseudo_obj_ade30k_label.jsonl}
model:
  navigation: {train_objects: 70}
