"""Choosing a model's parameters from labelled images."""
