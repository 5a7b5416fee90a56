# Three languages, and paths that are not the shortest.
lxmert: null
data: {dataset: rxr}
model:
  text: {tokenizer: FacebookAI/xlm-roberta-base, init: FacebookAI/xlm-roberta-base, max_tokens: 250}
  navigation: {max_steps: 20, revisit: true}
pretrain:
  tasks: {mrm: 0, mrc: 0}
  model:
    text: {max_tokens: 250}
finetune: {steps: 200000, expert: ndtw, stop_at_goal: false}
