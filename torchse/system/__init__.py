"""Plumbing: files, processes and tables."""
