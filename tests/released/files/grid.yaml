version: 1
models:
  pair:
    gamma: [0.1, 2]
  models/small.yaml:
    layers.0.weight: [2]
    gamma: {from: pair}
