# VLN-SIG's nine tasks and then fine-tuning, in generated houses. Needs no download.
extends: parts/small
data:
  houses: {train: 40, unseen: 6, routes: 40}
  views: {path: stores/views}
  tokens: {path: stores/tokens}
  objects: {path: stores/objects}
  evaluate: [val_seen, val_unseen, test]
  select: val_seen
model:
  width: 64
  feedforward: 128
  dropout: 0.0
  feature_dropout: 0.0
  text: {tokenizer: words, layers: 0, extra_layers: 1, positions: 64}
  navigation: {max_steps: 12, revisit: false}
semantics: {size: 64}
pretrain:
  steps: 400
  learning_rate: 1.0e-3
  warmup: 40
  validate_every: 200
  save_every: 100
  tasks: {mlm: 1, mrm: 1, itm: 1, sap: 2, sar: 1, sprel: 1, mtm: 1, mpm: 1, apig: 1}
finetune:
  steps: 900
  batch_size: 32
  learning_rate: 2.0e-3
  warmup: 40
  apig_weight: 0.1
  validate_every: 150
  save_every: 75
