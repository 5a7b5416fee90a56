# VLN-SIG on R2R without imagery. Its scores are not comparable with the leaderboard's.
extends: parts/lite
finetune: {steps: 1400, validate_every: 350}
per_backbone:
  duet:
    finetune: {steps: 2000, validate_every: 400}
