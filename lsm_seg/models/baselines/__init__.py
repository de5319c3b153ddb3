"""The methods that the thesis compares itself with, usable wherever a model is."""
