# No paper has this pairing. It joins HAMT's REVERIE agent to DUET's SOON settings.
extends: [parts/hamt, parts/soon]
model:
  hamt: {text_update: none, action: history}
