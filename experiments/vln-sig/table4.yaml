title: "VLN-SIG, table 4: semantic calculation"
scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-hamt-r2r}
scores: [ne, sr, spl, ndtw, sdtw, cls]
rows:
  - label: no SIG task
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {sr: 64.4, spl: 58.8}
  - label: mean
    set: {semantics.mode: mean}
    published: {ne: 3.66, sr: 65.5, spl: 60.3, ndtw: 68.8, sdtw: 56.4, cls: 67.4}
  - label: sample
    set: {semantics.mode: sample}
    published: {ne: 3.67, sr: 65.9, spl: 60.2, ndtw: 68.0, sdtw: 56.6, cls: 66.5}
  - label: weighted
    set: {semantics.mode: weighted}
    published: {ne: 3.43, sr: 66.9, spl: 61.8, ndtw: 69.7, sdtw: 58.2, cls: 68.4}
  - label: block
    set: {semantics.mode: block}
    published: {ne: 3.37, sr: 68.1, spl: 62.3, ndtw: 69.6, sdtw: 58.7, cls: 67.7}
