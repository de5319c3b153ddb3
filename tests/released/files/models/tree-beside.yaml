version: 1
gamma: 2
theta: 50
tree: tree.yaml
