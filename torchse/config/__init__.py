"""YAML files, and the `key=value` overrides of any of them."""
