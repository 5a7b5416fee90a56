"""HM3D-AutoVLN: training data from unlabeled building meshes."""
