"""Timed workloads."""
