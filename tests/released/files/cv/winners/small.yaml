# Chosen by lsm-seg cv for accuracy.
# Images: 2, split all. Truth: truth. Unary: <folder>/scores, read as logits.
version: 1
beta: 0.3
layers:
- {kind: bilateral, weight: 2.0, function: minority}
gamma: 2.0
