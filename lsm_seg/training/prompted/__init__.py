"""Fitting the perceptrons that turn prompts into evidence."""
