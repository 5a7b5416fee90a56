# The end of a dialogue matters most, and human paths revisit nodes.
data: {dataset: cvdn, monitor: [gp]}
model:
  text: {max_tokens: 100, keep: last}
  navigation: {max_steps: 30, revisit: true}
finetune: {steps: 200000, goal: any}
