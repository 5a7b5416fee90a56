# A small DUET for a dataset of `vlnlab autovln generate`, on its own. The recipe that it writes extends this.
extends: parts/small
backbone: duet
data:
  dataset: reverie
  views: {path: stores/views}
  objects: {path: stores/objects}
  select: val_seen
model:
  width: 64
  heads: 4
  feedforward: 128
  feature_dropout: 0.1
  text: {tokenizer: words, layers: 0, extra_layers: 1, max_tokens: 100, positions: 128}
  navigation: {max_steps: 15}
pretrain:
  steps: 300
  learning_rate: 1.0e-3
  warmup: 30
  validate_every: 300
  save_every: 100
  off_path_share: 0.4
  tasks: {mlm: 1, sap: 4, og: 1}
finetune:
  steps: 600
  batch_size: 16
  learning_rate: 1.5e-3
  warmup: 30
  rollout_every: 2
  validate_every: 200
  save_every: 100
