# A label tree to copy and edit. Its leaves must be exactly the classes of the scores: here, MSRC's.
version: 1
nodes:
  - living:
      - animal: [cow, sheep, bird, cat, dog]
      - person: [face, body]
      - plant: [grass, tree, flower]
  - made: [aeroplane, car, bicycle, boat, building, sign, book, chair, road]
  - sky
  - water
# The edge above a name is 0.5 unless it is listed here.
lengths: {living: 0.1, made: 0.25, face: 0.1, body: 0.1}
