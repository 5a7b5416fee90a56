"""LMDB stores of per-viewpoint arrays."""
