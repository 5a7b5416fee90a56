# The paper's loss weights. The released script's are finetune.imitation_weight=0.1 finetune.apig_weight=0.1
extends: [hamt-r2r, parts/sig-hamt]
data: {monitor: [sr]}
finetune: {batch_size: 6}
