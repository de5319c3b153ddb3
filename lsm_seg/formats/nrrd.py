"""NRRD scans and 3D Slicer's segmentations, through pynrrd and in the order of axes that NIfTI has."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Decoded, Edit, Georeference, Header, as_array, edit_in_place
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.data.windows import Large
from lsm_seg.formats.nifti import ScanPlace

SUFFIXES = (".nrrd", ".seg.nrrd")
_TO_RAS = {
    "left-posterior-superior": (-1, -1, 1),
    "LPS": (-1, -1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "LAS": (-1, 1, 1),
}


def look(path: Path, key: str | None = None) -> Header:
    import nibabel

    fields = _fields(path)
    sizes, axis = fields["sizes"].tolist(), _channel_axis(fields)
    spatial = [at for at in range(len(sizes)) if at != axis]
    if len(spatial) not in (2, 3):
        raise InputError(f"has {len(spatial)} axes in space, but a scan has two or three")
    shape, affine = tuple(sizes[at] for at in spatial), np.eye(4)
    if placed := "space directions" in fields:
        steps = np.array([fields["space directions"][at] for at in spatial]).T
        affine[: len(steps), : len(spatial)], affine[: len(steps), 3] = steps, fields.get("space origin", 0)
        affine[:3] *= np.array(_TO_RAS.get(fields.get("space", ""), (1, 1, 1)))[:, None]
    elif "spacings" in fields:
        affine[range(len(spatial)), range(len(spatial))] = np.nan_to_num(fields["spacings"][spatial], nan=1)
    reference = nibabel.Nifti1Image(np.broadcast_to(np.uint8(0), shape), affine).header
    stated = affine[:3, [*range(len(shape)), 3]] if placed else None
    channels = [] if axis is None else [len(_segments(fields)) or sizes[axis]]
    return ScanPlace(shape, stated, reference, notes=dict(fields)).header(channels)


def read(path: Path, key: str | None = None) -> Decoded:
    """Segments that lie in several layers, as they do where they overlap, become a channel each."""
    import nrrd

    header, (values, fields) = look(path), nrrd.read(str(path))
    if (axis := _channel_axis(fields)) is not None:
        values = np.moveaxis(values, axis, -1)
        if segments := _segments(fields):
            values = np.stack([values[..., layer] == value for layer, value in segments], axis=-1)
    return Decoded(np.ascontiguousarray(as_array(values, "its content")), header)


def options_for(header: Header, options: ScoreOptions, on_picture: bool) -> ScoreOptions:
    """What a mask's file says of how to read it. Slicer has a picture's or a stack's columns first."""
    assert header.place
    fields, layered = header.place.notes, "C" in header.axes
    if on_picture and not options.layout:
        options = replace(options, layout="whdc" if header.place.shape[2:] > (1,) else "whc")
    if not (segments := _segments(fields)) or options.kind != "auto":
        return options
    if layered:  # They may overlap.
        return replace(options, kind="instances")
    named = [(value, fields.get(f"Segment{n}_Name") or str(value)) for n, (_, value) in enumerate(segments)]
    values, names = zip((0, "background"), *sorted(named), strict=True)
    return replace(options, classes=options.classes or replace(Classes.named(names), values=values))


def rewrite(path: Path, target: Path, edit: Edit, key: str | None, header: Header) -> None:
    fields, values = _fields(path), read(path).array.copy()
    edit_in_place(edit, values)
    if (axis := _channel_axis(fields)) is not None:
        values = np.moveaxis(values.view(np.uint8) if values.dtype == bool else values, -1, axis)
        for number in range(len(_segments(fields))):  # Any two may now overlap.
            fields |= {f"Segment{number}_Layer": number, f"Segment{number}_LabelValue": 1}
    with target.open("wb") as file:
        _write(file, values, fields)


def write_labels(file: BinaryIO, values: Large, place: Georeference) -> None:
    """On the scan's grid, with the table of segments that its mask had."""
    own = {name: value for name, value in place.notes.items() if name.startswith("Segment")}
    for number in range(len(_segments(own)) * (_channel_axis(place.notes) is not None)):
        own |= {f"Segment{number}_Layer": 0, f"Segment{number}_LabelValue": number + 1}
    if "Segmentation_ReferenceImageExtentOffset" in own:
        own["Segmentation_ReferenceImageExtentOffset"] = "0 0 0"
    affine = place.reference.get_best_affine()[:3] * np.array(_TO_RAS["LPS"])[:, None]
    grid = {
        "space": "left-posterior-superior",
        "space directions": affine[:, : values.ndim].T,
        "space origin": affine[:, 3],
    }
    _write(file, values[()], own | grid | {"kinds": ["domain"] * values.ndim})


def _write(file: BinaryIO, values: np.ndarray, fields: dict[str, Any]) -> None:
    import nrrd

    everywhere = " ".join(f"0 {size - 1}" for size in values.shape)  # A segment may have grown.
    extents = {name: everywhere for name in fields if re.fullmatch(r"Segment\d+_Extent", name)}
    # pynrrd writes only ASCII, and Slicer's names are UTF-8.
    foreign = {name: text for name, text in fields.items() if isinstance(text, str) and not text.isascii()}
    plain = {name: value for name, value in (fields | extents).items() if name not in foreign}
    nrrd.write(content := io.BytesIO(), values, plain, compression_level=3)
    lines = "".join(f"\n{name}:={text}" for name, text in foreign.items())
    file.write(content.getvalue().replace(b"\n\n", f"{lines}\n\n".encode(), 1))


def _fields(path: Path) -> dict[str, Any]:
    import nrrd

    with path.open("rb") as file:
        fields = nrrd.read_header(line.decode(errors="replace") for line in file)
    if {"data file", "datafile"} & fields.keys():
        raise InputError("its voxels lie in another file; save it as one .nrrd")
    return fields


def _channel_axis(fields: dict[str, Any]) -> int | None:
    kinds = [kind not in ("domain", "space", "???", "none") for kind in fields.get("kinds", ())]
    apart = [step is None or np.isnan(step).all() for step in fields.get("space directions", ())]
    return next((found.index(True) for found in (kinds, apart) if any(found)), None)


def _segments(fields: dict[str, Any]) -> list[tuple[int, int]]:
    """Each one's layer and value. Before Slicer 4.11, each had a layer to itself."""
    numbers = sorted(int(found[1]) for name in fields if (found := re.fullmatch(r"Segment(\d+)_ID", name)))
    return [
        (int(fields.get(f"Segment{n}_Layer", n)), int(fields.get(f"Segment{n}_LabelValue", 1)))
        for n in numbers
    ]
