"""The harmonic plus noise model: its analysis, its synthesis, and the stage built on them."""

from torchse.methods.hnm.model import Analysis, Parameters, Synthesis
from torchse.methods.hnm.pitch import PitchTracker
from torchse.methods.hnm.stage import HNM

__all__ = ["HNM", "Analysis", "Parameters", "PitchTracker", "Synthesis"]
