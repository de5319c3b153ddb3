"""Scoring models against truth: trimaps, metrics and tallies."""
