# Real graphs and instructions, with sentence embeddings of view captions in place of Matterport's imagery.
extends: parts/small
data:
  views: {path: text}
  tokens: {path: text}
  select: val_seen
model:
  feature_dropout: 0.3
  aligned_init: true
  text:
    tokenizer: sentence-transformers/all-MiniLM-L6-v2
    init: sentence-transformers/all-MiniLM-L6-v2
    layers: 6
    cached: true
    extra_layers: 1
    max_tokens: 64
semantics: {size: 256}
pretrain:
  steps: 300
  learning_rate: 1.0e-3
  warmup: 30
  validate_every: 150
  save_every: 75
  tasks: {mlm: 1, itm: 1, sap: 8, sar: 1, sprel: 1, mtm: 1, mpm: 1, apig: 1}
finetune:
  batch_size: 24
  learning_rate: 1.5e-3
  warmup: 100
  rollout_every: 2
  apig_weight: 0.1
  validate_every: 400
  save_every: 100
per_backbone:
  # HAMT has no map, so it must learn to turn back, and that takes a sampled rollout at every step.
  hamt:
    model:
      navigation: {max_steps: 12, revisit: true, context_stride: 3}
      hamt: {mark_visited: true, action: history}
    finetune: {batch_size: 32, rollout_every: 1}
