"""Files that are too large to hold, read a window at a time. The rules are applied once, to an excerpt."""
