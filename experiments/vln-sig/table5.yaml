title: "VLN-SIG, table 5: APIG in fine-tuning"
scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-hamt-r2r}
scores: [ne, sr, spl, ndtw, sdtw, cls]
rows:
  - label: no SIG task
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {sr: 64.4, spl: 58.8}
  - label: APIG, static
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, semantics.selection.apig: static, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.64, sr: 64.9, spl: 60.4, ndtw: 67.9, sdtw: 56.2, cls: 66.7}
  - label: APIG, static, auxiliary loss
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, semantics.selection.apig: static}
    against: APIG, static
    published: {ne: 3.76, sr: 65.9, spl: 60.3, ndtw: 67.4, sdtw: 56.1, cls: 65.6}
  - label: APIG, dynamic
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, semantics.selection.apig: dynamic, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.53, sr: 66.1, spl: 60.7, ndtw: 68.1, sdtw: 56.9, cls: 66.5}
  - label: APIG, dynamic, auxiliary loss
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, semantics.selection.apig: dynamic}
    against: APIG, dynamic
    published: {ne: 3.58, sr: 66.3, spl: 60.9, ndtw: 68.6, sdtw: 57.2, cls: 67.0}
