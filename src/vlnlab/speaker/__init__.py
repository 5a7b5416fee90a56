"""HM3D-AutoVLN's speaker: from a goal panorama and a target object to an instruction."""
