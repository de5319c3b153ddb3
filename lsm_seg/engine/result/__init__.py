"""A Prediction, and what is made of it: changes, mattes, objects and files."""
