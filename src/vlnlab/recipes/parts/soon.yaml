data:
  dataset: soon
  evaluate: [val_unseen_instrs, val_unseen_house]
  select: val_unseen_house
  monitor: [spl]
  objects:
    path: SOON/features/filtered_butd_bboxes.hdf5
    obtain: the data link in the README of https://github.com/cshizhe/VLN-DUET
model:
  text: {max_tokens: 100}
  navigation: {max_steps: 20, train_objects: 100}
pretrain:
  steps: 40000
  off_path_share: 0.4
  tasks: {og: 1}
  model:
    text: {max_tokens: 200}
finetune: {steps: 200000, batch_size: 2}
