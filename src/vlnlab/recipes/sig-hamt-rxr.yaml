extends: [hamt-rxr, parts/sig-hamt]
data: {monitor: [sr]}
pretrain: {steps: 800000, batch_size: 32}
finetune: {steps: 400000, validate_every: 4000}
