# The peers of scripts/benchmark_masks.py, which writes this file when given --tune.
# The dense CRF: bilateral width, colour and weight, Gaussian weight, and a temperature for the input.
# The guided filter: radius, and regulariser on a colour scale of 0 to 1.
version: 1
guided-filter: [16, 1.0e-05]
dense-crf: [5, 13, 6, 0.125, 1.0]
tuned-crf:
  ecssd/dinov2: [50, 5, 5, 1, 2]
  ecssd/polygon: [5, 13, 6, 0.25, 1.0]
  camvid/dinov2: [5, 13, 6, 0.0625, 2]
  camvid/coarse: [6, 8, 1, 0.03125, 0.5]
  sod/amulet: [25.0, 5, 5, 1, 2]
  sod/picanet: [12, 8, 1, 0.0625, 1]
  davis/osvos: [2.5, 26, 6, 1, 2]
  davis/polygon: [5, 13, 6, 0.125, 1.0]
  davis/coarse: [5, 13, 6, 0.125, 0.25]
  grabcut/polygon: [5, 13, 3.0, 1, 4]
  grabcut/warp: [5, 13, 6, 1, 2]
  carvana/polygon: [20, 8, 5, 3, 2]
  carvana/coarse: [10, 13, 6, 1, 2]
  drive/unet: [0.375, 8, 1, 0.125, 1]
