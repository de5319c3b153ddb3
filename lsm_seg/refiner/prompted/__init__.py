"""From a box, clicks and strokes to log-odds. The object is found on patches, then laid on the pixels."""
