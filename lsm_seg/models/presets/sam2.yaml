# The most accurate on photographs: auto, with SAM 2's masks as regions.
version: 1
evidence: learned
gamma: 0.15
theta: 0
beta: 0.4
layers:
  - {kind: doubt, count: 3, weight: 1.35, function: minority}
  - {kind: sam2, weight: 1}
  - {kind: blotch, spatial: 1, colour: 4, weight: 1.3, function: minority}
  - {kind: blotch, spatial: 1.5, colour: 8, weight: 1.3, function: minority}
