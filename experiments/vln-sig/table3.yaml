title: "VLN-SIG, table 3: codebook selection"
scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-hamt-r2r}
scores: [ne, sr, spl, ndtw, sdtw, cls]
rows:
  - label: no SIG task
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {sr: 64.4, spl: 58.8}
  - label: MTM, all tokens
    set: {pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, semantics.selection.mtm: none}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.66, sr: 65.1, spl: 59.8, ndtw: 68.5, sdtw: 56.7, cls: 66.5}
  - label: MTM, static
    set: {pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, semantics.selection.mtm: static}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.65, sr: 66.2, spl: 60.3, ndtw: 67.5, sdtw: 56.7, cls: 66.3}
  - label: MTM, dynamic
    set: {pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, semantics.selection.mtm: dynamic}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.52, sr: 66.7, spl: 61.3, ndtw: 68.7, sdtw: 57.3, cls: 67.3}
  - label: MPM, all tokens
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, semantics.selection.mpm: none}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.89, sr: 64.8, spl: 59.0, ndtw: 68.0, sdtw: 55.4, cls: 65.3}
  - label: MPM, static
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, semantics.selection.mpm: static}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.68, sr: 65.5, spl: 59.4, ndtw: 68.2, sdtw: 56.5, cls: 66.8}
  - label: MPM, dynamic
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, semantics.selection.mpm: dynamic}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {ne: 3.64, sr: 65.1, spl: 59.8, ndtw: 68.0, sdtw: 56.3, cls: 66.2}
  - label: APIG, all tokens
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, semantics.selection.apig: none}
    published: {ne: 3.87, sr: 64.4, spl: 59.2, ndtw: 67.1, sdtw: 55.4, cls: 65.6}
  - label: APIG, static
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, semantics.selection.apig: static}
    published: {ne: 3.76, sr: 65.9, spl: 60.3, ndtw: 67.4, sdtw: 56.1, cls: 65.6}
  - label: APIG, dynamic
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, semantics.selection.apig: dynamic}
    published: {ne: 3.58, sr: 66.3, spl: 60.9, ndtw: 68.6, sdtw: 57.2, cls: 67.0}
