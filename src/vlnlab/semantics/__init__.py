"""VLN-SIG's visual-token targets, codebooks and heads."""
