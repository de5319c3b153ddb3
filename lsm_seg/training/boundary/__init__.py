"""Training the small network."""

CHECKPOINT_VERSION = 1
