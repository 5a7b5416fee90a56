"""Navigation graphs and the batched simulator."""
