"""What fits the networks and the unary models."""
