# VLN-SIG's nine tasks and then fine-tuning, in generated houses. Needs no download.
extends: parts/small
data:
  houses: {train: 160, unseen: 20, routes: 16}
  views: {path: stores/views}
  tokens: {path: stores/tokens}
  objects: {path: stores/objects}
  evaluate: [val_seen, val_unseen, test]
  select: val_seen
model:
  width: 64
  heads: 4
  feedforward: 128
  feature_dropout: 0.1
  text: {tokenizer: words, layers: 0, extra_layers: 1, positions: 64}
semantics: {size: 64}
pretrain:
  steps: 200
  learning_rate: 1.0e-3
  warmup: 20
  validate_every: 100
  save_every: 50
  tasks: {mlm: 1, mrm: 1, itm: 1, sap: 2, sar: 1, sprel: 1, mtm: 1, mpm: 1, apig: 1}
finetune:
  steps: 1500
  batch_size: 32
  learning_rate: 2.0e-3
  warmup: 40
  rollout_every: 6
  apig_weight: 0.1
  validate_every: 300
  save_every: 100
