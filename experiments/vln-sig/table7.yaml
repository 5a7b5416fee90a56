# Only at paper scale: the smaller ones have neither dataset.
title: "VLN-SIG, table 7: R4R and RxR"
scores: [sr, ndtw, sdtw, cls]
rows:
  - label: R4R, HAMT
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, finetune.imitation_weight: 0.2}
    scales: {paper: sig-hamt-r4r}
    against: R4R, HAMT
    published: {sr: 44.6, ndtw: 50.3, sdtw: 31.8, cls: 57.7}
  - label: R4R, HAMT + SIG
    scales: {paper: sig-hamt-r4r}
    against: R4R, HAMT
    published: {sr: 45.8, ndtw: 52.9, sdtw: 33.6, cls: 59.1}
  - label: RxR, HAMT
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0, finetune.imitation_weight: 0.2}
    scales: {paper: sig-hamt-rxr}
    against: RxR, HAMT
    published: {sr: 56.5, ndtw: 63.1, sdtw: 48.3}
  - label: RxR, HAMT + SIG
    scales: {paper: sig-hamt-rxr}
    against: RxR, HAMT
    published: {sr: 60.0, ndtw: 65.3, sdtw: 51.4}
