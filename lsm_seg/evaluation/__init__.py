"""Scoring models against truth: trimaps, metrics and all_sums."""
