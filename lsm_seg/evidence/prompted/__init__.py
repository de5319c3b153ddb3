"""From a box, clicks and strokes to log-odds. The object is found on small patches, then laid on the pixels."""
