# Table A.1 of Zhang (2015). Run it with: lsm-seg cv --grid configs/grid.yaml
version: 1
models:
  unary: {}
  pair: &pairwise
    theta: [0.01, 0.1, 1, 10, 100]
    gamma: [0.1, 0.5, 1, 5]
  bp: *pairwise
  mean-field: *pairwise
  2-layer: &higher-order
    alpha: [0.8, 0.9]
    beta: [25, 37.5, 50, 62.5, 75]
  2-layer-pair:
    <<: *higher-order
    theta: {from: pair}
    gamma: {from: pair}
  3-layer: *higher-order
