# Hierarchical Potts on the MSRC classes: a border between like classes costs less.
version: 1
epsilon: 1
gamma: 1
theta: 10
tree: msrc
