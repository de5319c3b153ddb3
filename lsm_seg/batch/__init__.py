"""Runs over image files: which they are, what they need, and what is written for each."""
