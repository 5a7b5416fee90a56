# For DUET: ViT's features and logits. Add boxes=data/REVERIE/BBoxes.json for REVERIE's objects.
encoder: google/vit-base-patch16-224
