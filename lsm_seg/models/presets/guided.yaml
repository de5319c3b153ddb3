# Like auto, with no trained weights: the image's own colours correct the input.
version: 1
evidence: guided
gamma: 0.15
theta: 0
beta: 0.4
layers:
  - {kind: doubt, count: 4, function: minority}
  - {kind: blotch, spatial: 1, colour: 4, weight: 1.3, function: minority}
  - {kind: blotch, spatial: 1.5, colour: 8, weight: 1.3, function: minority}
