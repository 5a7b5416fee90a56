# What VLN-SIG adds to either backbone (Li and Bansal, 2023).
data:
  tokens:
    path: R2R/features/dvae_tokens
    obtain: >-
      a token store with every patch's probabilities; or dvae_probs.hdf5 from
      https://github.com/jialuli-luka/VLN-SIG, with semantics.mode=mean
semantics:
  mode: block
pretrain:
  tasks: {mpm: 1, apig: 1}
finetune:
  imitation_weight: 0.15
  apig_weight: 1.0
