"""The one road: `prepare` gives a Scene, and `run` gives its Result."""
