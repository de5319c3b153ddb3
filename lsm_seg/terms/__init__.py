"""Submodular terms."""
