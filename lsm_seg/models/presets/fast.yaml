# Bilateral layers alone: nearly as accurate as refine, with no mean shift.
version: 1
reference_size: 261
temperature: 1.17
beta: 0.351
layers:
  - {kind: bilateral, count: 4, spatial: 231, colour: 4.12, lightness: 10.1, smoothing: 1.38, function: minority}
