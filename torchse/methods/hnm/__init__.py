"""The harmonic plus noise model: its analysis and its synthesis.

After Y. Stylianou, "Applying the harmonic plus noise model in concatenative speech synthesis", IEEE
Transactions on Speech and Audio Processing, 2001: `s(t) = Σ_k A_k cos(2π k f₀ t + φ_k) + n(t)`.
"""

from torchse.methods.hnm.model import Analysis, Parameters, Synthesis
from torchse.methods.hnm.pitch import PitchTracker

__all__ = ["Analysis", "Parameters", "PitchTracker", "Synthesis"]
