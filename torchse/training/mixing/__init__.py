"""Training examples, mixed on the fly from speech and noise."""
