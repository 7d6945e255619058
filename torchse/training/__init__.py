"""Training: corpora, mixing, losses, dictionaries and the gradient loop."""
