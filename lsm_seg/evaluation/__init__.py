"""Scoring models against truth: trimaps, metrics, cross-validation and tuning."""
