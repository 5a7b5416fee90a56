# A narrow agent that trains on a CPU in minutes. It leaves out the costliest parts of the papers' models.
model:
  width: 96
  heads: 3
  feedforward: 192
  fusion_layers: 2
  panorama_layers: 0
  dropout: 0.0
  attention_dropout: 0.0
  table_init: 0.5
  navigation:
    max_steps: 10
    revisit: false
    context_rows: [1]
    context_stride: 6  # straight ahead and behind
  hamt:
    text_update: none
    action: plain
pretrain:
  blank: false
  validation_batches: 1
finetune:
  algorithm: dagger
  imitation_weight: 1.0
  decay: true
  betas: [0.9, 0.98]
  clip: 5.0
trainer:
  eval_batch_size: 256
