"""The command line. Commands import heavy modules when they run, so that --help answers at once."""
