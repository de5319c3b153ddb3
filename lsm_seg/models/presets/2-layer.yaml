# Zhang (2015): two mean-shift layers.
version: 1
epsilon: 1
alpha: 0.8
beta: 50
layers:
  - {kind: mean-shift, spatial: 7, colour: 4, min_size: 500}
  - {kind: mean-shift, spatial: 7, colour: 10, min_size: 100}
