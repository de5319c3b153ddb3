# Tuned by lsm-seg tune for accuracy and kl in 2 trials.
# Images: 2, split all. Truth: truth. Unary: <folder>/scores, read as logits.
version: 1
temperature: 1.42
epsilon: 1.0
layers: []
gamma: 1.35
theta: 31.1
