# Real graphs and instructions, with sentence embeddings of view captions in place of Matterport's imagery.
extends: parts/small
data:
  views: {path: text}
  tokens: {path: text}
  select: val_seen
model:
  feature_dropout: 0.3
  text:
    tokenizer: sentence-transformers/all-MiniLM-L6-v2
    init: sentence-transformers/all-MiniLM-L6-v2
    layers: 2
    cached: true
    extra_layers: 1
    max_tokens: 64
  navigation: {max_steps: 10, revisit: false}
semantics: {size: 256}
pretrain:
  steps: 500
  learning_rate: 5.0e-4
  warmup: 50
  validate_every: 250
  save_every: 125
  tasks: {mlm: 1, itm: 1, sap: 3, sar: 1, sprel: 1, mtm: 1, mpm: 1, apig: 1}
finetune:
  steps: 2000
  batch_size: 32
  learning_rate: 1.0e-3
  warmup: 100
  apig_weight: 0.1
  validate_every: 500
  save_every: 250
