version: 1
method: robust-pn
alpha: 0.7
beta: 1
truncation: 0.45
layers:
  - {spatial: 5, colour: 6, min_size: 40}
gamma: 0.5
theta: 30
