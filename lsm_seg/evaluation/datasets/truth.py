"""A user's truth images: label maps in which some pixels are not to be scored."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import numpy as np

from lsm_seg._base.errors import InputError, about, dimensions
from lsm_seg.data.classes import MSRC_CLASSES, MSRC_VOID, VOID, Classes, Code, void_values
from lsm_seg.data.interpret.label_maps import decode_labels
from lsm_seg.formats.load import read_codes
from lsm_seg.formats.registry import Source


def grey_maps(paths: Iterable[Source]) -> Iterator[np.ndarray]:
    """The values in each of the files that is not colour-coded."""
    for path in paths:
        with suppress(InputError):  # Named when its image is scored.
            if not (codes := read_codes(path)).coloured:
                yield codes.pixels


def read_truth(path: Source, classes: Classes, ignore: Collection[Code] = ()) -> np.ndarray:
    """Each pixel's class, or VOID for the values and colours in `ignore`.

    Void too are the usual values, and MSRC's void colours in a file that is painted in MSRC's colours.
    """
    with about(path):
        codes = read_codes(path)
        void = [*ignore, *void_values(classes)]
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


def require_size(truth: np.ndarray, source: Source, shape: tuple[int, ...]) -> np.ndarray:
    with about(source):
        if truth.shape != shape:
            raise InputError(f"the truth is {dimensions(truth.shape)}, but its image is {dimensions(shape)}")
    return truth
