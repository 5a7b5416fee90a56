# The paper gives this figure's values only as a plot. Below paper scale, the unseen buildings are generated too.
title: "HM3D-AutoVLN, figure 4: training buildings"
scales: {paper: autovln-reverie}
scores: [osr, sr, spl, rgs]
rows:
  - {label: 200 buildings, set: {data.train.generated.scans: 200}}
  - {label: 400 buildings, set: {data.train.generated.scans: 400}}
  - {label: all buildings}
  - {label: "400 buildings, 51,018 instructions", set: {data.train.generated.scans: 400, data.train.generated.episodes: 51018}}
  - {label: "all buildings, 51,018 instructions", set: {data.train.generated.episodes: 51018}}
  - label: 4 buildings, 2,000 instructions
    set: {data.train.main.scans: 4, data.train.main.episodes: 2000}
    scales: &demo {demo: ../scales/generated-demo.yaml}
  - label: 16 buildings, 2,000 instructions
    set: {data.train.main.scans: 16, data.train.main.episodes: 2000}
    scales: *demo
  - label: 64 buildings, 2,000 instructions
    set: {data.train.main.scans: 64, data.train.main.episodes: 2000}
    scales: *demo
  - label: 1 building, 100 instructions
    set: {data.train.main.scans: 1, data.train.main.episodes: 100}
    scales: &smoke {smoke: ../scales/generated-smoke.yaml}
  - label: 2 buildings, 100 instructions
    set: {data.train.main.scans: 2, data.train.main.episodes: 100}
    scales: *smoke
