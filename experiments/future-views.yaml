# The agent of docs/future-views.md. data.root is a generated dataset with rendered views, and k-means tokens of them.
extends: parts/generated
backbone: hamt
data:
  files:
    train: annotations/train.jsonl
    val_seen: annotations/train_val_seen.jsonl
    val_unseen: annotations/train_val_unseen.jsonl
  evaluate: [val_unseen]
  tokens: {path: kmeans/tokens}
model: {width: 128, feedforward: 256, feature_dropout: 0.0}
semantics: {mode: sample, size: 256}
pretrain:
  steps: 2400
  batch_size: 64
  learning_rate: 2.0e-3
  validate_every: 2400
  tasks: {mlm: 0, og: 0, sap: 1, apig: 3}
finetune: {steps: 0}
