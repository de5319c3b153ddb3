beta: 0.3
layers:
  - {kind: bilateral, function: minority}
