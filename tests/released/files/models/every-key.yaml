version: 1
method: submodular
reference_size: 64
floor: 0.001
temperature: 1.2
epsilon: 0.8
alpha: 0.7
beta: 0.2
layers:
  - {kind: bilateral, count: 2, spatial: 40, colour: 9, lightness: 14, smoothing: 1, function: minority}
  - {kind: mean-shift, spatial: 5, colour: 6, min_size: 40, weight: 8, alpha: 0.9, classes: {grass: {weight: 2}}}
  - {kind: slic, regions: 20, compactness: 15, function: pairs, spread: 0.05}
  - {kind: felzenszwalb, coarseness: 200, smoothing: 0.6, min_size: 50, function: [0, 0.4, 0.5, 0]}
gamma: 0.5
theta: 50
label_cost: 20
class_costs: {cow: 200}
