"""What arrays mean: Raster, Scores, Classes, and every rule that guesses. Nothing here knows a file."""
