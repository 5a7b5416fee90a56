# The paper reports this pairing but released no script: HAMT's R4R settings with VLN-SIG's additions.
extends: [hamt-r4r, parts/sig-hamt]
data: {monitor: [sr]}
