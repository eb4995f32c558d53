"""The reasons to refuse a model, or an estimate."""
