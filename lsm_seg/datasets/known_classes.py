"""The classes of data sets that users need not write out."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from lsm_seg.arrays.classes import Classes
from lsm_seg.datasets.msrc import MSRC_CLASSES
from lsm_seg.io.class_files import read_classes

_KNOWN = {"msrc": MSRC_CLASSES}


def given_classes(classes: Sequence[str] | str | Path | None) -> Classes | None:
    """The classes of a known data set, of a class file or of a list of names."""
    if isinstance(classes, str | PathLike):
        return _KNOWN.get(str(classes)) or read_classes(classes)
    return None if classes is None else Classes.named(map(str, classes))


def known_classes(count: int) -> Classes | None:
    """Those of the known data set that has so many. PASCAL VOC has MSRC's 21, so a count proves no names."""
    return next((classes for classes in _KNOWN.values() if len(classes) == count), None)


def in_known_colours(classes: Classes) -> Classes:
    """Numbered classes borrow the colours of the known data set that has as many."""
    known = known_classes(len(classes))
    return (
        replace(classes, colours=known.colours)
        if known and classes == Classes.numbered(len(known))
        else classes
    )
