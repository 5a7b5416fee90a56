"""Pretraining tasks."""
