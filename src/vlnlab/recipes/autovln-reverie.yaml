extends: [parts/duet-reverie, parts/autovln]
data:
  objects: {path: REVERIE/features/obj_gtmax_timm_imagenet_vitb16}
model:
  navigation: {train_objects: 50}
