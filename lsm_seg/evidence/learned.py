"""The correction that the small network makes."""

import numpy as np

from lsm_seg.evidence.corrections import Correction
from lsm_seg.evidence.features import network_inputs, sigmoid
from lsm_seg.evidence.network import Network


class LearnedCorrector:
    def __init__(self, network: Network) -> None:
        self._network = network

    def correct(self, picture: np.ndarray, logit: np.ndarray, roughness: float) -> Correction:
        outputs = self._network(network_inputs(picture, logit, roughness))
        # −log of the probability that two neighbours differ.
        return Correction(outputs[0], np.log1p(np.exp(np.minimum(outputs[1:], 30))))

    def wrong(self, picture: np.ndarray, logit: np.ndarray) -> np.ndarray:
        judged = self._network(network_inputs(picture, logit, None))[0]
        return sigmoid(np.where(logit > 0, -judged, judged))
