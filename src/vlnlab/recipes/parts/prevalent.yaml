# PREVALENT's model-written R2R instructions. Fine-tuning alternates them with the real ones.
data:
  train:
    augmented: {dataset: r2r, file: R2R/annotations/prevalent_aug_train_enc.json, weight: 1.0}
