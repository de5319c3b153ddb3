# Baseline: loopy belief propagation on the Potts grid of `pair`.
version: 1
method: bp
gamma: 1
theta: 10
