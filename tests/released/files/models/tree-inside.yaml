gamma: 1
tree:
  nodes:
    - outdoors: [sky, grass]
    - box
  lengths: {outdoors: 0.25}
