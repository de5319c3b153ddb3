"""The size of a pixel, as OME and ImageJ TIFFs state it."""

import math
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from lsm_seg.data.decoded import FRAMES_APART

if TYPE_CHECKING:
    from tifffile import TiffFile

_MICRONS = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}


def stated_spacing(file: "TiffFile", series: int, axes: str) -> tuple[float, ...] | None:
    """The step along each of `axes` that holds no channels. One that is not stated is like a column's."""
    stated = _ome_steps(file, series) if file.is_ome else _imagej_steps(file) if file.is_imagej else {}
    steps = {axis: step for axis, step in stated.items() if 0 < step < math.inf}
    if "T" in axes:
        steps["T"] = FRAMES_APART * steps.setdefault("X", 1)
    if "X" not in steps:
        return None
    return tuple(float(f"{steps.get(axis, steps['X']):.7g}") for axis in axes if axis not in "CS")


def _ome_steps(file: "TiffFile", series: int) -> dict[str, float]:
    pixels = ElementTree.fromstring(file.ome_metadata or "").findall(".//{*}Pixels")
    stated = pixels[series].attrib if series < len(pixels) else {}
    return {
        axis: float(size) * _MICRONS.get(stated.get(f"PhysicalSize{axis}Unit", ""), 1)
        for axis in "ZYX"
        if (size := stated.get(f"PhysicalSize{axis}"))
    }


def _imagej_steps(file: "TiffFile") -> dict[str, float]:
    notes, (across, down) = file.imagej_metadata or {}, file.pages.first.resolution
    unit = notes.get("unit", "pixel")
    # ImageJ leaves out a depth of one unit; but a resolution for printing says nothing of depth.
    depth = notes.get("spacing", 0 if unit in ("pixel", "pixels", "inch", "cm") else 1)
    steps = {"Z": abs(float(depth)), "Y": 1 / (down or math.inf), "X": 1 / (across or math.inf)}
    return {
        axis: step * _MICRONS.get(notes.get(f"{axis.lower()}unit", unit), 1) for axis, step in steps.items()
    }
