# The paper reports this pairing but released no code: DUET's R2R settings with MPM and APIG.
extends: [duet-r2r, parts/sig]
finetune: {imitation_weight: 0.2}
