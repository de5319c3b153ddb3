"""The boundary pass by the boundary network."""

import numpy as np

from lsm_seg.refiner.corrections import Correction
from lsm_seg.refiner.features import network_inputs
from lsm_seg.refiner.network import BoundaryNetwork


class LearnedCorrector:
    learned = True

    def __init__(self, network: BoundaryNetwork) -> None:
        self._network = network

    def correct(self, picture: np.ndarray, logit: np.ndarray, roughness: float) -> Correction:
        outputs = self._network(network_inputs(picture, logit, roughness))
        # −log of the probability that two neighbours differ.
        return Correction(outputs[0], np.log1p(np.exp(np.minimum(outputs[1:], 30))))

    def wrong(self, picture: np.ndarray, logit: np.ndarray) -> np.ndarray:
        return (self._network(network_inputs(picture, logit, None))[0] > 0) != (logit > 0)
