# Chosen by lsm-seg cv for accuracy.
# Images: 2, split all. Truth: truth. Unary: <folder>/scores, read as logits.
version: 1
epsilon: 1.0
layers: []
gamma: 2.0
theta: 10.0
