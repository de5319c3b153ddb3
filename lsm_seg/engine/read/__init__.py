"""From files or arrays to a Sample."""
