# For scores of large objects, as in MSRC-21: four bilateral layers and one of mean shift.
version: 1
reference_size: 261
temperature: 1.17
beta: 0.28
layers:
  - {kind: bilateral, count: 4, spatial: 198, colour: 3.53, lightness: 8.92, smoothing: 2.13, function: minority}
  - {kind: mean-shift, spatial: 7, colour: 4, min_size: 500, weight: 1.77, function: minority}
