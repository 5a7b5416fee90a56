"""Benchmarks: annotation readers, episodes and submission files."""
