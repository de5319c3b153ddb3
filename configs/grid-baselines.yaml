# The two baselines that need extras. Add them to another grid with a second --grid.
version: 1
models:
  dense-crf:
    dense_crf.bilateral_spatial: [30, 80]
    dense_crf.bilateral_colour: [5, 13]
    dense_crf.bilateral_weight: [4, 10]
  robust-pn:
    beta: [2, 5, 12]
    truncation: [0.25, 0.5]
