# A model to copy and edit; docs/models.md explains each key. Use it with: lsm-seg infer photo.jpg --model FILE
version: 1
reference_size: 261   # Lengths and sizes below are for an image of 261 × 261 pixels, and scale with it.
temperature: 1        # Above 1 trusts the scores less.
beta: 0.3             # Multiplies every layer's weight.
layers:
  - {kind: bilateral, count: 3, spatial: 140, colour: 6, lightness: 12, smoothing: 1.5, function: minority}
  - {kind: slic, regions: 60, function: pairs, spread: 0.05}
  - {kind: felzenszwalb, coarseness: 200, min_size: 300, function: power, weight: 10}
gamma: 0.5            # The Potts term, with the distances of a label tree.
theta: 50
tree: example-tree.yaml
label_cost: 100       # Paid once for each class that appears.
