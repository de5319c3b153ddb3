# Baseline: robust Pn regions and the Potts cut, by alpha-expansion. Needs the robust-pn extra.
version: 1
method: robust-pn
alpha: 0.8
beta: 10
truncation: 0.3
layers:
  - {kind: mean-shift, spatial: 7, colour: 4, min_size: 500}
  - {kind: mean-shift, spatial: 7, colour: 7, min_size: 300}
  - {kind: mean-shift, spatial: 7, colour: 10, min_size: 100}
gamma: 1
theta: 10
