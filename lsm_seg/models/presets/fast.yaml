# Bilateral layers alone: nearly as accurate as refine, with no mean shift.
version: 1
reference_size: 261
temperature: 1
beta: 0.33
layers:
  - {kind: bilateral, count: 4, spatial: 140, colour: 6, lightness: 12, smoothing: 1.5, function: minority}
