"""Files in and out: images, scores, label maps, the MSRC layout and the stage cache."""
