"""Gabrea and Tadj's two-microphone canceller. Numba loads when it first runs."""
