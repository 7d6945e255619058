"""Scoring enhanced recordings against clean ones."""
