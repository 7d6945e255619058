"""The mathematics of each method, as functions and solvers. The stages call them."""
