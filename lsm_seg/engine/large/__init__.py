"""An image that is too large to hold: what is decided for the whole, and its tiles, which are Scenes."""
