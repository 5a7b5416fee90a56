# The demo with a shorter fine-tuning, so that a run takes about two minutes.
extends: demo
data: {evaluate: [val_seen, val_unseen]}
finetune: {steps: 600, validate_every: 200}
