"""The cut on patches: judged from the prompts, then again from the models that it gives."""

from collections.abc import Callable

import numpy as np

from lsm_seg.refiner.prompted.cues import Seeds, Witness

TURNS = 3
Judge = Callable[[np.ndarray], np.ndarray]


def refitted(witness: Witness, refine: Judge, seeds: Seeds, last: np.ndarray | None) -> np.ndarray:
    """Each patch's log-odds of being the object, starting from the `last` ones if there are any."""
    lasting, logit = witness.stacked(witness.of_prompts(seeds, last)), last
    for turn in range(TURNS - (last is not None)):
        logit = refine(np.vstack([lasting, witness.stacked(witness.of_cut(seeds, logit, turn))]))
    assert logit is not None
    return logit
