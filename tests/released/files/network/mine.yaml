version: 1
evidence: learned
network: mine.onnx
beta: 0.4
layers:
- {kind: doubt, function: minority, count: 4}
gamma: 0.15
theta: 0.0
