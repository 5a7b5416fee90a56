title: "HM3D-AutoVLN, table 5: speakers"
scales: {smoke: ../scales/autovln-smoke.yaml, demo: ../scales/autovln-demo.yaml, paper: autovln-reverie}
scores: [sr, rgs]
rows:
  - label: template
    set: {data.train.generated.file: annotations/template.jsonl}
    published: {sr: 52.20, rgs: 32.75}
  - label: LSTM
    set: {data.train.generated.file: annotations/lstm.jsonl}
    published: {sr: 49.59, rgs: 32.29}
  - label: GPT-2
    published: {sr: 55.89, rgs: 36.58}
