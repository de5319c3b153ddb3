"""Training the small network."""
