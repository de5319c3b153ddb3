"""`predict`: from a Sample to a Prediction."""
