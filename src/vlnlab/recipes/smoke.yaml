# Every stage for a few steps, to see that an installation works. Its scores mean nothing.
extends: demo
data:
  houses: {train: 3, unseen: 1, routes: 10}
model: {width: 32, feedforward: 64, dropout: 0.1, feature_dropout: 0.1}
pretrain: {steps: 20, batch_size: 4, warmup: 2, validate_every: 10, save_every: 5}
finetune: {steps: 12, batch_size: 4, warmup: 2, validate_every: 6, save_every: 3, algorithm: a2c, rollout_every: 1}
trainer: {log_every: 5}
