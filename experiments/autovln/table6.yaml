# HAMT trains here as DUET does. The published HAMT rows used its own settings, which were not released for HM3D.
title: "HM3D-AutoVLN, table 6: REVERIE"
scales: {smoke: ../scales/autovln-smoke.yaml, demo: ../scales/autovln-demo.yaml, paper: autovln-reverie}
scores: [osr, sr, spl, rgs, rgspl]
rows:
  - label: HAMT
    set: {backbone: hamt, data.train.main.pretrain: true, data.train.generated.pretrain: false, data.train.generated.weight: 0}
    published: {osr: 36.84, sr: 32.95, spl: 30.20, rgs: 18.92, rgspl: 17.28}
  - label: HAMT + generated buildings
    set: {backbone: hamt}
    published: {osr: 42.09, sr: 37.80, spl: 31.35, rgs: 23.03, rgspl: 18.88}
  - label: DUET
    set: {data.train.main.pretrain: true, data.train.generated.file: annotations/own.jsonl, data.train.generated.weight: 0}
    against: DUET
    published: {osr: 51.07, sr: 46.98, spl: 33.73, rgs: 32.15, rgspl: 23.03}
  - label: DUET + generated buildings
    against: DUET
    published: {osr: 62.14, sr: 55.89, spl: 40.85, rgs: 36.58, rgspl: 26.76}
