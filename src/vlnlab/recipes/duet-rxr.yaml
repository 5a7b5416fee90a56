# No paper has this pairing. It joins DUET to HAMT's RxR settings.
extends: [parts/duet, parts/rxr]
