# Only at paper scale: the smaller ones have no CLIP features, and table 1 has their DUET rows.
title: "VLN-SIG, table 8: DUET on CLIP features"
scales: {paper: ../scales/sig-duet-clip.yaml}
scores: [sr, spl, ndtw, sdtw]
rows:
  - label: DUET
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    published: {sr: 72.8, spl: 63.4, ndtw: 69.3, sdtw: 60.6}
  - label: DUET + SIG
    published: {sr: 72.2, spl: 63.7, ndtw: 70.2, sdtw: 61.4}
  - label: DUET, seen buildings
    set: {pretrain.tasks.mtm: 0, pretrain.tasks.mpm: 0, pretrain.tasks.apig: 0, finetune.apig_weight: 0}
    split: val_seen
    against: DUET, seen buildings
    published: {sr: 75.2, spl: 69.1, ndtw: 76.0, sdtw: 66.5}
  - label: DUET + SIG, seen buildings
    split: val_seen
    against: DUET, seen buildings
    published: {sr: 78.6, spl: 74.8, ndtw: 81.8, sdtw: 73.2}
