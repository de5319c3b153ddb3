# Zhang (2015): three mean-shift layers, its most accurate model.
version: 1
epsilon: 1
alpha: 0.8
beta: 50
layers:
  - {kind: mean-shift, spatial: 7, colour: 4, min_size: 500}
  - {kind: mean-shift, spatial: 7, colour: 7, min_size: 300}
  - {kind: mean-shift, spatial: 7, colour: 10, min_size: 100}
