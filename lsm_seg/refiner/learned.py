"""The correction that the small network makes."""

import numpy as np

from lsm_seg.refiner.config import CONFIG
from lsm_seg.refiner.corrections import Correction
from lsm_seg.refiner.features import LOGIT_UNIT, TRUSTED, network_inputs
from lsm_seg.refiner.network import BoundaryNetwork
from lsm_seg.refiner.outlines import SURE

_FAR_LEAD = 6.0  # log-odds


class LearnedCorrector:
    learned = True

    def __init__(self, network: BoundaryNetwork) -> None:
        self._network = network

    def correct(self, picture: np.ndarray, logit: np.ndarray, roughness: float) -> Correction:
        inputs = network_inputs(picture, logit, roughness)
        outputs = self._network(inputs)
        # The network would follow a like colour far from the outline, where a sure input is seldom wrong.
        sureness = inputs[TRUSTED] * np.float32(LOGIT_UNIT / SURE)
        outputs[0] += CONFIG.far * sureness * sureness * sureness
        # −log of the probability that two neighbours differ.
        return Correction(outputs[0], np.log1p(np.exp(np.minimum(outputs[1:], 30))))

    def wrong(self, picture: np.ndarray, logit: np.ndarray) -> np.ndarray:
        return (self._network(network_inputs(picture, logit, None))[0] > 0) != (logit > 0)
