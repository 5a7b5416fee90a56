extends: generated-demo.yaml
finetune: {steps: 4, batch_size: 4, warmup: 1}
