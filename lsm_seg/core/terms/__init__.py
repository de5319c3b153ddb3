"""Submodular terms: each has an energy, a greedy vertex and a block step. None knows of images."""
