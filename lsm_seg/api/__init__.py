"""The public functions on images, and their results."""
