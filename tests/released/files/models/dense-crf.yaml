version: 1
method: dense-crf
temperature: 1.5
reference_size: 64
dense_crf:
  gaussian_spatial: 2
  gaussian_weight: 1
  bilateral_spatial: 12
  bilateral_colour: 8
  bilateral_weight: 2
  iterations: 3
