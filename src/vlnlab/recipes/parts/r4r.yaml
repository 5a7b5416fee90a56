# Paths revisit nodes and may pass their own end, so the expert follows the path and not the goal.
data: {dataset: r4r}
model:
  navigation: {max_steps: 30, revisit: true, walk_back: false}
finetune: {expert: ndtw, stop_at_goal: false}
