"""Pure tensor functions. Spectra are complex and shaped `(..., frame, bin)`."""
