"""The classes of data sets that users need not write out."""

from dataclasses import replace

from lsm_seg.data.classes import Classes, Colour

_MSRC = {
    "building": (128, 0, 0),
    "grass": (0, 128, 0),
    "tree": (128, 128, 0),
    "cow": (0, 0, 128),
    "sheep": (0, 128, 128),
    "sky": (128, 128, 128),
    "aeroplane": (192, 0, 0),
    "water": (64, 128, 0),
    "face": (192, 128, 0),
    "car": (64, 0, 128),
    "bicycle": (192, 0, 128),
    "flower": (64, 128, 128),
    "sign": (192, 128, 128),
    "bird": (0, 64, 0),
    "book": (128, 64, 0),
    "chair": (0, 192, 0),
    "road": (128, 64, 128),
    "cat": (0, 192, 128),
    "dog": (128, 192, 128),
    "body": (64, 64, 0),
    "boat": (192, 64, 0),
}
MSRC_CLASSES = Classes.named(_MSRC, _MSRC.values())
MSRC_VOID: tuple[Colour, ...] = ((0, 0, 0), (128, 0, 128), (64, 0, 0))  # Unlabelled, horse and mountain.
MSRC_LICENCE = "It was trained on MSRC-21, whose licence allows non-commercial use only."
KNOWN_CLASSES = {"msrc": MSRC_CLASSES}


def known_classes(count: int) -> Classes | None:
    """Those of the known data set that has so many. PASCAL VOC has MSRC's 21, so a count proves no names."""
    return next((classes for classes in KNOWN_CLASSES.values() if len(classes) == count), None)


def in_known_colours(classes: Classes) -> Classes:
    """Numbered classes borrow the colours of the known data set that has as many."""
    known = known_classes(len(classes))
    return (
        replace(classes, colours=known.colours)
        if known and classes == Classes.numbered(len(known))
        else classes
    )
