"""Labels in which the pixels that are not sure enough are 255, which training code takes for void."""

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.void import WHITE

_COLOUR = (224, 224, 192)  # That of PASCAL VOC's void.


def with_unsure(classes: Classes, last: str = "unsure") -> Classes:
    """`classes` and a last one of the value 255. To make room, the white of a binary mask becomes 1."""
    values = (0, 1) if classes.values == (0, WHITE) else classes.values
    if WHITE in values:
        name = classes.names[values.index(WHITE)]
        raise InputError(
            f"`min_confidence` writes unsure pixels as 255, but that stands for the class {name}"
        )
    names = tuple("1" if name == "255" else name for name in classes.names)
    return Classes((*names, last), (*classes.colours, _COLOUR), (*values, WHITE))


def unsure_marked(labels: np.ndarray, marginals: np.ndarray | None, least: float) -> np.ndarray:
    """Positions in `with_unsure`: the last wherever a pixel's label has a probability below `least`."""
    if not 0 <= least <= 1:
        raise InputError(f"`min_confidence` must lie between 0 and 1, not {least}")
    if marginals is None:
        raise InputError("`min_confidence` needs marginals, which this model does not give")
    own = np.take_along_axis(marginals, labels[..., None], axis=-1)[..., 0]
    return np.where(own < least, np.int32(marginals.shape[-1]), labels)
