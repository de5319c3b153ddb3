version: 1
method: bp
gamma: 0.6
theta: 30
epsilon: 0.9
floor: 0.001
