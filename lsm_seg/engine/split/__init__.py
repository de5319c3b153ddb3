"""Tiles and instances: each splitter makes crops of a Sample, has them solved, and merges the results."""
