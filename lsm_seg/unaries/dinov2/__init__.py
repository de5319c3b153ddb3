"""The dinov2 model: a small network on the patch tokens of a frozen DINOv2."""
