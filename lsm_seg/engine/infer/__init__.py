"""Potentials, terms and the solver, on one crop."""
