"""The rollout loop and the fine-tuning losses."""
