# Meshes have no captions, so the only generated data is the speaker's, for REVERIE's own buildings.
extends: reverie-lite
data:
  train:
    generated: {dataset: reverie, root: HM3D}
