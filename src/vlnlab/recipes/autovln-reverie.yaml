extends: [parts/duet-reverie, parts/autovln]
model:
  navigation: {train_objects: 50}
