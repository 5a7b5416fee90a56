title: "HM3D-AutoVLN, table 3: supervised buildings"
scales: {smoke: ../scales/autovln-smoke.yaml, demo: ../scales/autovln-demo.yaml, paper: autovln-reverie}
scores: [osr, sr, spl, rgs, rgspl]
rows:
  - label: all, with no generated data
    set: {data.train.main.pretrain: true, data.train.generated.pretrain: false, data.train.generated.weight: 0}
    published: {osr: 48.74, sr: 44.36, spl: 30.79, rgs: 30.30, rgspl: 21.08}
  - label: none
    set: {finetune.steps: 0}
    published: {osr: 43.08, sr: 36.81, spl: 25.28, rgs: 20.82, rgspl: 13.74}
  - label: 1 building
    set: {data.train.main.scans: 1}
    published: {osr: 50.78, sr: 42.12, spl: 29.55, rgs: 25.02, rgspl: 17.26}
  - label: 10 buildings
    set: {data.train.main.scans: 10}
    published: {osr: 50.47, sr: 43.79, spl: 33.61, rgs: 26.30, rgspl: 20.24}
  - label: 30 buildings
    set: {data.train.main.scans: 30}
    published: {osr: 60.81, sr: 53.71, spl: 39.26, rgs: 34.42, rgspl: 25.11}
  - label: all
    published: {osr: 62.14, sr: 55.89, spl: 40.85, rgs: 36.58, rgspl: 26.76}
