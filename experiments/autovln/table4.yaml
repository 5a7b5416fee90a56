title: "HM3D-AutoVLN, table 4: distance to the object"
scales: {smoke: ../scales/autovln-smoke.yaml, demo: ../scales/autovln-demo.yaml, paper: autovln-reverie}
scores: [osr, sr, spl, rgs, rgspl]
rows:
  - label: 2 m
    published: {osr: 62.14, sr: 55.89, spl: 40.85, rgs: 36.58, rgspl: 26.76}
  - label: 3 m
    set: {data.train.generated.file: annotations/3m.jsonl}
    published: {osr: 57.37, sr: 53.25, spl: 40.38, rgs: 34.28, rgspl: 25.65}
  - label: unlimited
    set: {data.train.generated.file: annotations/unlimited.jsonl}
    published: {osr: 59.98, sr: 53.37, spl: 38.03, rgs: 35.70, rgspl: 25.50}
