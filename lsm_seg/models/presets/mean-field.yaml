# Baseline: mean field on the Potts grid of `pair`.
version: 1
method: mean-field
gamma: 1
theta: 10
