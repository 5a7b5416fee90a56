extends: [parts/duet, parts/soon, parts/autovln]
data:
  train:
    generated: {weight: 0.0}
model:
  navigation: {train_objects: 70}
