# Zhang (2015): a contrast-sensitive Potts cut on the 4-neighbour grid.
version: 1
epsilon: 1
gamma: 1
theta: 10
