title: "HM3D-AutoVLN, table 2: training data"
scales: {smoke: ../scales/autovln-smoke.yaml, demo: ../scales/autovln-demo.yaml, paper: autovln-reverie}
scores: [osr, sr, spl, rgs, rgspl]
rows:
  - label: REVERIE alone
    set: {data.train.main.pretrain: true, data.train.generated.pretrain: false, data.train.generated.weight: 0}
    scales: {smoke: ../scales/autovln-smoke.yaml, demo: ../scales/autovln-demo.yaml, lite: ../scales/autovln-lite.yaml, paper: autovln-reverie}
    published: {osr: 48.74, sr: 44.36, spl: 30.79, rgs: 30.30, rgspl: 21.08}
  - label: pretrained with the speaker's data for REVERIE's buildings
    set: {data.train.main.pretrain: true, data.train.generated.file: annotations/own.jsonl, data.train.generated.weight: 0}
    scales: {smoke: ../scales/autovln-smoke.yaml, demo: ../scales/autovln-demo.yaml, lite: ../scales/autovln-lite.yaml, paper: autovln-reverie}
    published: {osr: 51.07, sr: 46.98, spl: 33.73, rgs: 32.15, rgspl: 23.03}
  - label: pretrained on generated buildings
    set: {data.train.generated.weight: 0}
    published: {osr: 54.81, sr: 50.87, spl: 39.36, rgs: 34.65, rgspl: 26.79}
  - label: pretrained and fine-tuned with generated buildings
    published: {osr: 62.14, sr: 55.89, spl: 40.85, rgs: 36.58, rgspl: 26.76}
