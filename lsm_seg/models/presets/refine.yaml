# For a network's scores or a rough mask: four bilateral layers and one of mean shift.
version: 1
reference_size: 261
temperature: 1
beta: 0.33
layers:
  - {kind: bilateral, count: 4, spatial: 140, colour: 6, lightness: 12, smoothing: 1.5, function: minority}
  - {kind: mean-shift, spatial: 7, colour: 4, min_size: 500, weight: 1.5, function: minority}
