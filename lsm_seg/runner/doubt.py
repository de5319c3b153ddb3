"""How likely a given mask is wrong, estimated without ground truth from its refinement."""

from typing import NamedTuple

import numpy as np

from lsm_seg.data.void import VOID


class Doubt(NamedTuple):
    """Fractions of the object: the pixels that are not background, before or after.

    Attributes:
        doubt: the expected error of the given labels, under the marginals.
        changed: the pixels whose label changed. For one object it is 1 − IoU.
        uncertain: the expected error of the refined labels.
    """

    doubt: float
    changed: float
    uncertain: float


def doubt_of(before: np.ndarray, after: np.ndarray, marginals: np.ndarray | None, background: int) -> Doubt:
    """From two maps of labels, and the marginals with the labels last. Unmarked pixels cannot be wrong."""
    marked = before != VOID
    size = int(np.count_nonzero((marked & (before != background)) | (after != background))) or 1
    changed = int(np.count_nonzero(marked & (before != after)))
    if marginals is None:
        return Doubt(changed / size, changed / size, 0.0)
    given, refined = (
        1 - np.take_along_axis(marginals, labels[..., None], axis=-1)[..., 0] for labels in (before, after)
    )
    counts = given.sum(where=marked, dtype=np.float64), changed, refined.sum(dtype=np.float64)
    return Doubt(*(float(np.clip(count / size, 0, 1)) for count in counts))
