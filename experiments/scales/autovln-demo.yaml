# The demo's houses stand in for REVERIE, and the meshes of other generated houses for HM3D.
extends: demo.yaml
backbone: duet
data:
  dataset: reverie
  train:
    main: {pretrain: false}
    generated: {dataset: reverie, root: HM3D}
pretrain:
  steps: 400
  validate_every: 200
  off_path_share: 0.4
  tasks: {mlm: 1, sap: 2, og: 1, mrm: 0, itm: 0, sar: 0, sprel: 0, mtm: 0, mpm: 0, apig: 0}
finetune: {steps: 400, apig_weight: 0}
