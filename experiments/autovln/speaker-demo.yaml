# A tiny speaker for generated houses, which needs no download.
language_model: null
names: null
width: 64
heads: 4
feedforward: 128
max_tokens: 40
steps: 600
batch_size: 32
learning_rate: 2.0e-3
warmup: 30
