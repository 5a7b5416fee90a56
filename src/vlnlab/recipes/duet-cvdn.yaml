# No paper has this pairing. It joins DUET to HAMT's CVDN settings.
extends: [parts/duet, parts/from-r2r, parts/cvdn]
