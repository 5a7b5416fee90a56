"""Builders of stores."""
