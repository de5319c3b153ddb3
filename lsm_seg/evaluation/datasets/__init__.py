"""Labelled images: MSRC-21, users' folders, and which files go together."""
