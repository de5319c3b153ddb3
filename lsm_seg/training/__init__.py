"""What fits the networks and the unary models."""

CHECKPOINT_VERSION = 1
