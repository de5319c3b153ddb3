# The scores alone, with nothing smoothed.
version: 1
