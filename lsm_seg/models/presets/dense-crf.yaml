# Baseline: the fully connected CRF of pydensecrf, with its customary settings. Needs the dense-crf extra.
version: 1
method: dense-crf
dense_crf:
  gaussian_spatial: 3
  gaussian_weight: 3
  bilateral_spatial: 80
  bilateral_colour: 13
  bilateral_weight: 10
  iterations: 10
