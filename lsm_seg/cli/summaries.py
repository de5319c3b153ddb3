"""What `infer` says of each image."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsm_seg._base.messages import dimensions
from lsm_seg.cli.batches import say, shown

if TYPE_CHECKING:
    from lsm_seg.runner.destination import Destination

_MOST_WARNINGS = 5  # An image. The review lists them all.


def summary(job: "Destination", record: dict[str, Any], alone: bool) -> str:
    if "classes" not in record:
        return _of_instances(job, record)
    pixels = math.prod(record["shape"])
    seconds = f"{sum(record['seconds'].values()):.2f} s"
    gap = "no certificate" if record["gap"] is None else f"gap {record['gap'] / pixels:.1e} a pixel"
    if tiles := record.get("tiles"):
        if (worst := tiles["largest_gap_a_pixel"]) is not None:
            gap = f"each certified by itself, largest gap {worst:.1e} a pixel"
        gap = f"{tiles['count']} tiles, {gap}"
    # Scores from the stored pixels of an upside-down picture would fit its shape, so say it.
    image = f"{shown(job.image)}{' (turned upright by its EXIF tag)' * record['turned_upright']}"
    rules = ", ".join(record["rules"]) or "none"
    chosen = [f"{name.replace('_', ' ')} {value}" for name, value in (record.get("chosen") or {}).items()]
    changed = f"{record['changed']:.2%} of the pixels changed"
    if not alone:
        rules += f"; chose {', '.join(chosen[:2])}" * bool(chosen)
        source = f"from {record['scores']} (rules: {rules})"
        return f"{image} -> {job.name}.*: {source}, {changed}, {gap}, {seconds}"
    largest = sorted(record["classes"], key=lambda entry: -entry["pixels"])[:6]
    shares = [f"{entry['name']} ({entry['pixels'] / pixels:.1%})" for entry in largest if entry["pixels"]]
    bound = "" if record["upper_bound"] is None else f"upper bound {record['upper_bound']:.1f}, "
    count = len(record["classes"]) - (record["settings"]["min_confidence"] is not None)
    size = f"{dimensions(record['shape'])}, {count} classes"
    method = f"{record['settings']['model']} by {record['solver']}"
    return "\n".join(
        [
            f"{image}: {size}, from {record['scores']}",
            f"  rules  {rules}",
            f"  found  {', '.join(shares)}; {changed}",
            *[f"  chose  {', '.join(chosen)}"] * bool(chosen),
            f"  model  {method}: {bound}{gap}, {record['iterations']} iterations",
            f"  time   {seconds}: "
            + ", ".join(f"{stage} {spent:.2f}" for stage, spent in record["seconds"].items()),
        ]
    )


def _of_instances(job: "Destination", record: dict[str, Any]) -> str:
    found, seconds = record["review"], sum(record["seconds"].values())
    parts = [f"{shown(job.image)}: refined {record['scores']}"]
    if masks := [each for each in found if not each["box"]]:
        parts.append(f"changed by {sum(each['changed'] for each in masks) / len(masks):.1%} on average")
    if boxes := len(found) - len(masks):
        parts.append(f"{boxes} cut out from boxes")
    if kept := sum(each["kept"] for each in found):
        parts.append(f"{kept} kept as given")
    if record["gap"] is not None and record["variables"]:
        parts.append(f"gap {record['gap'] / record['variables']:.1e} a pixel")
    return ", ".join([*parts, f"{seconds:.2f} s"])


def warn_of_faults(place: Path, faults: Sequence[dict[str, Any]]) -> None:
    for fault in faults[:_MOST_WARNINGS]:
        say(f"Warning: {shown(place)}: {fault['name']} is kept as it was: {fault['note']}", warning=True)
    if (more := len(faults) - _MOST_WARNINGS) > 0:
        say(f"Warning: {shown(place)}: and {more} more, which review.csv lists", warning=True)
