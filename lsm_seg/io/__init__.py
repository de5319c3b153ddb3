"""Decoding and writing: one file for each format, behind `formats.decode`."""
