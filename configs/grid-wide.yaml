# Wider than the grid of Zhang (2015). Well-calibrated scores want a far smaller beta, and a stronger Potts term.
version: 1
models:
  unary: {}
  pair: &pairwise
    theta: [10, 100, 300]
    gamma: [1, 5, 10]
  bp: *pairwise
  mean-field: *pairwise
  2-layer: &higher-order
    alpha: [0.7, 0.8, 0.9]
    beta: [1.5, 3, 6, 12, 25, 50, 100]
  2-layer-pair:
    <<: *higher-order
    theta: {from: pair}
    gamma: {from: pair}
  3-layer: *higher-order
