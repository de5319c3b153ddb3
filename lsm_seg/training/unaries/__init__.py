"""Training the unary models."""
