"""Scoring models against truth: trimaps, metrics and their sums."""
