# A row has the APIG loss in fine-tuning if it has that task, as the paper's table 5 shows of its own rows.
title: "VLN-SIG, table 2: pretraining tasks"
scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-hamt-r2r}
scores: [ne, sr, spl, ndtw, sdtw, cls]
rows:
  - label: no SIG task
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {sr: 64.4, spl: 58.8}
  - label: MTM
    set: {pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.52, sr: 66.7, spl: 61.3, ndtw: 68.7, sdtw: 57.3, cls: 67.3}
  - label: MPM
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.68, sr: 65.5, spl: 59.4, ndtw: 68.2, sdtw: 56.5, cls: 66.8}
  - label: APIG
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0}
    published: {ne: 3.58, sr: 66.3, spl: 60.9, ndtw: 68.6, sdtw: 57.2, cls: 67.0}
  - label: MTM, MPM, APIG
    published: {ne: 3.37, sr: 68.1, spl: 62.3, ndtw: 69.6, sdtw: 58.7, cls: 67.7}
