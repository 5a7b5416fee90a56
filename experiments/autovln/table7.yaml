# Only at paper scale: the smaller ones have no SOON.
title: "HM3D-AutoVLN, table 7: SOON"
scales: {paper: autovln-soon}
split: val_unseen_house
scores: [osr, sr, spl, rgspl]
rows:
  - label: DUET
    set: {data.train.generated.pretrain: false, data.train.generated.weight: 0}
    scales: {paper: duet-soon}
    published: {osr: 50.91, sr: 36.28, spl: 22.58, rgspl: 3.75}
  - label: DUET + generated buildings
    published: {osr: 53.19, sr: 41.00, spl: 30.69, rgspl: 4.06}
