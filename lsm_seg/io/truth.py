"""A user's truth images: label maps in which some pixels are not to be scored."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.io.classes import MSRC_CLASSES, MSRC_VOID, Classes
from lsm_seg.io.label_maps import VOID, Code, decode_labels, read_codes
from lsm_seg.io.reading import about

_USUAL_VOID = (255, -1)


def foreground_value(paths: Iterable[Path]) -> int | None:
    """Whether binary masks mark their second class with 1 or with 255; None if they hold neither.

    No single file can tell: where others hold a 1, its 255 is void.
    """
    found = None
    for path in paths:
        with suppress(InputError):  # Named when its image is scored.
            codes = read_codes(path)
            if not codes.coloured and (codes.pixels == 1).any():
                return 1
            if not codes.coloured and (codes.pixels == 255).any():
                found = 255
    return found


def read_truth(path: Path, classes: Classes, ignore: Collection[Code] = ()) -> np.ndarray:
    """Each pixel's class, or VOID for the values and colours in `ignore`.

    Void too are 255 and -1, unless they stand for a class, and MSRC's void colours in a file that is
    painted in MSRC's colours.
    """
    with about(path):
        codes = read_codes(path)
        void = [*ignore, *(value for value in _USUAL_VOID if value not in classes.values)]
        if classes == MSRC_CLASSES and codes.pixels.any():
            # Black is void only where the file is colour-coded: a grey 0 among other values is a class.
            colours_only = Classes(classes.names, classes.colours, (VOID - 1,) * len(classes))
            if codes.coloured:
                return decode_labels(codes, classes, [*void, *MSRC_VOID]).labels
            with suppress(InputError):
                labels = decode_labels(codes, colours_only, [*void, *MSRC_VOID]).labels
                if (labels != VOID).any():
                    return labels
        return decode_labels(codes, classes, void).labels
