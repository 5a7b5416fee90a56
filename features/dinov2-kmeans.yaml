# Patch tokens from the view encoder's own pass, in place of the dVAE's.
encoder: facebook/dinov2-base
tokens: {kind: kmeans, codes: 1024}
