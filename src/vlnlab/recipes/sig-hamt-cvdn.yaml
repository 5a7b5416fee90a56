extends: [hamt-cvdn, parts/sig-hamt]
semantics: {mode: weighted}
finetune: {batch_size: 8}
