# Pretrain on R2R, and only fine-tune on the dataset itself. To reuse an R2R run: init=CKPT pretrain.steps=0
extends: parts/prevalent
data:
  train:
    main: {pretrain: false}
    r2r: {dataset: r2r, weight: 0.0}
    augmented: {weight: 0.0}
