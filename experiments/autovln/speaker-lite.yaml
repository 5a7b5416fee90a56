# A speaker that trains on a CPU within half an hour: vlnlab speaker train reverie-lite --settings THIS --out DIR
language_model: distilbert/distilgpt2
width: 256
heads: 4
feedforward: 512
dropout: 0.0
max_objects: 20
max_tokens: 48
steps: 900
batch_size: 16
learning_rate: 2.0e-4
fresh_learning_rate: 1.0e-3
warmup: 40
save_every: 150
