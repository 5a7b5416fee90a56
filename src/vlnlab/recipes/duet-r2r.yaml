extends: [parts/duet, parts/prevalent]
data:
  train:
    augmented: {weight: 0.0}  # for pretraining only
pretrain: {batch_size: 64}
