"""Models from names, YAML files and checkpoints."""
