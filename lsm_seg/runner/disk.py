"""The room that a batch's results will take, judged by its headers."""

import math
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from lsm_seg._base.errors import InputError, byte_size
from lsm_seg.runner.inference import Job

# For each pixel, on photographs. Pictures are compressed, so these are rough; marginals are not.
_PIXEL_BYTES = {"labels": 0.03, "entropy": 0.3, "cutout": 2}
_PANEL_BYTES, _RECORD_BYTES = 3e5, 1e4
_INSTANCES_BYTES = 3  # for each pixel: the windows of a crowd cover about all of it, and are compressed
_MANY_BYTES = 1e8


def check_room(jobs: Iterable[Job], outputs: Collection[str], tiled: Collection[Path], folder: Path) -> str:
    """Raise if the results cannot fit into `folder`. If they are large, return what to say of it."""
    total = marginals = needed = spare = 0.0
    for files, destination in jobs:
        extent = files.extent()
        pixels = math.prod(extent.shape)
        classes = len(files.classes or files.surveyed.get("classes", ())) or extent.classes
        dense = pixels * (_INSTANCES_BYTES if files.has_instances else 4 * classes) * ("marginals" in outputs)
        own = dense + pixels * sum(_PIXEL_BYTES.get(each, 0) for each in outputs)
        own += _RECORD_BYTES + _PANEL_BYTES * ("panel" in outputs)
        more = max(0, own - sum((destination.earlier() or {}).get("files", {}).values()))
        total, marginals, needed = total + own, marginals + dense, needed + more
        spare = max(spare, more * (files.image in tiled))  # Finished tiles wait on the disk too.
    if (needed := needed + spare) > (free := shutil.disk_usage(folder).free):
        advice = "give --outputs labels, or another -o" if marginals else "choose another -o"
        raise InputError(
            f"the results need {byte_size(needed)}, but {folder} has {byte_size(free)} free; {advice}"
        )
    advice = f", and {byte_size(marginals)} of that is marginals, which --outputs labels leaves out"
    notice = f"The results will take about {byte_size(total)}{advice * (2 * marginals > total)}"
    return notice if needed > _MANY_BYTES else ""
