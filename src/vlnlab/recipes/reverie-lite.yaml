# REVERIE without imagery. The agent is given each object's true name, so its scores are not comparable with
# the leaderboard's.
extends: parts/lite
backbone: duet
data:
  dataset: reverie
  objects: {path: text}
  monitor: [sr, rgs]
model:
  text: {max_tokens: 48}
pretrain:
  off_path_share: 0.4
  tasks: {og: 2}
finetune: {steps: 800}
