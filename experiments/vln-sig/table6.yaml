title: "VLN-SIG, table 6: success by the number of moves in the path"
scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-hamt-r2r}
by: length
scores: [sr]
rows:
  - label: no SIG task
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {"3": {sr: 66.7}, "4": {sr: 65.8}, "5": {sr: 67.5}, "6": {sr: 62.3}}
  - label: MTM, MPM, APIG
    published: {"3": {sr: 66.7}, "4": {sr: 67.7}, "5": {sr: 70.3}, "6": {sr: 66.5}}
