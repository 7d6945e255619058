"""Recordings of any length, rate and number through a model."""
