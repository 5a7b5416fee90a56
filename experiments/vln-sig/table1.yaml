# The published HAMT rows also tune the image encoder; ours differ from the SIG rows in the SIG tasks alone.
title: "VLN-SIG, table 1: comparison with the backbones"
scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-hamt-r2r}
scores: [sr, spl, gp]
rows:
  - label: R2R, HAMT
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    at: {paper: {finetune.imitation_weight: 0.2}}
    published: {sr: 66, spl: 61}
  - label: R2R, HAMT + SIG
    published: {sr: 68, spl: 62}
  - label: R2R, DUET
    set: {backbone: duet, pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-duet-r2r}
    against: R2R, DUET
    published: {sr: 72, spl: 60}
  - label: R2R, DUET + SIG
    set: {backbone: duet, pretrain.tasks.mtm: 0}
    scales: {smoke: smoke, demo: ../scales/demo.yaml, lite: r2r-lite, paper: sig-duet-r2r}
    against: R2R, DUET
    published: {sr: 72, spl: 62}
  - label: CVDN, HAMT
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, finetune.imitation_weight: 0.2}
    scales: {paper: sig-hamt-cvdn}
    against: CVDN, HAMT
    published: {gp: 5.13}
  - label: CVDN, HAMT + SIG
    scales: {paper: sig-hamt-cvdn}
    against: CVDN, HAMT
    published: {gp: 5.52}
