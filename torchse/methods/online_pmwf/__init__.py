"""The recursion of Bagheri and Giacobello's slides, frame by frame. See `methods/pmwf.py`."""
