"""`predict`, its splitters, and the public functions."""
