# For HAMT and VLN-SIG: CLIP's features, with ViT's class logits for MRM, and the dVAE's patch tokens.
encoder: openai/clip-vit-base-patch16
logits: google/vit-base-patch16-224
tokens: {kind: dvae}
