# Trains and evaluates on generated data alone. data.root is the --out of `vlnlab autovln generate`.
extends: parts/generated
data:
  files:
    train: annotations/figure4.jsonl
    val_seen: annotations/figure4_val_seen.jsonl
    val_unseen: annotations/figure4_val_unseen.jsonl
  evaluate: [val_unseen]
pretrain: {steps: 0}
# The rows train on different buildings, so no split is fair to pick by: each keeps its last weights.
finetune: {steps: 900, validate_every: 900, rollout_every: 6}
