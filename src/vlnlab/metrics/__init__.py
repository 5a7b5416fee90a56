"""Scores as plain torch functions."""
