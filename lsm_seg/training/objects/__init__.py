"""Training the object network."""
