"""Recipes: mixing, training, enhancing and scoring from one YAML file."""
