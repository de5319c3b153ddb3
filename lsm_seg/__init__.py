"""Sharp segmentations with trustworthy per-pixel probabilities and a certificate."""

__version__ = "0.1.0"
