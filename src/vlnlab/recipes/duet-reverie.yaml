extends: parts/duet-reverie
data:
  train:
    speaker: {file: REVERIE/annotations/pretrain/REVERIE_speaker_aug_enc.jsonl, weight: 0.0}
