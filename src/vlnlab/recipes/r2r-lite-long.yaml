# The best score without imagery that we found for an hour on two cores. docs/results.md says how it was chosen.
extends: parts/lite
backbone: duet
model:
  dropout: 0.1
  feature_dropout: 0.5
  navigation: {max_steps: 15, context_stride: 3}
pretrain: {steps: 0}
finetune:
  steps: 5000
  validate_every: 500
  rollout_every: 1
  imitation_weight: 0.5
  apig_weight: 0.0
  weight_decay: 0.1
