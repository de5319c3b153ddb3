# MSRC's 21 classes, grouped by kind. A border costs the length of the path between its two classes.
version: 1
nodes:
  - animal: [cow, sheep, bird, cat, dog]
  - person: [face, body]
  - vehicle: [aeroplane, car, bicycle, boat]
  - plant: [grass, tree, flower]
  - artefact: [building, sign, book, chair]
  - expanse: [sky, water, road]
# The edge above a name is 0.5 unless it is listed here.
lengths: {animal: 0.25, person: 0.25, vehicle: 0.25, plant: 0.25, artefact: 0.25, expanse: 0.25}
