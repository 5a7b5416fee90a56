"""A recipe made concrete, without Lightning: its inputs, its agent, its checkpoints."""
