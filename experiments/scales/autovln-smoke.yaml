extends: autovln-demo.yaml
data:
  houses: {train: 32, unseen: 2, routes: 4}
model: {width: 32, feedforward: 64}
pretrain: {steps: 4, batch_size: 4, warmup: 1, validate_every: 4}
finetune: {steps: 4, batch_size: 4, warmup: 1, validate_every: 4}
