version: 1
nodes:
  - living:
      - animal: [cow, sheep, bird, cat, dog, face, body]
      - plant: [grass, tree, flower]
  - made: [aeroplane, car, bicycle, boat, building, sign, book, chair, road]
  - sky
  - water
lengths: {living: 0.1, made: 0.25, tree: 1}
