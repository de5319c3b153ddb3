"""Training the boundary network."""
