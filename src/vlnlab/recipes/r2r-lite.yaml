# VLN-SIG on R2R without imagery. Its scores are not comparable with the leaderboard's.
extends: parts/lite
finetune: {steps: 2000}
