"""What `infer` says of each image."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsm_seg._base.errors import dimensions, with_flags
from lsm_seg.cli.batches import say, shown

if TYPE_CHECKING:
    from lsm_seg.runner.destination import Destination

_MOST_WARNINGS = 5  # An image. The review lists them all.


def summary(job: "Destination", record: dict[str, Any], alone: bool, verbose: bool = False) -> str:
    """What was found, what changed, and a phrase for the certificate. In a batch it is one line."""
    from lsm_seg.data.classes import UNSURE

    if "classes" not in record:
        return "\n".join([_of_instances(job, record), *_details(record) * verbose])
    pixels = math.prod(record["shape"])
    # Scores from the stored pixels of an upside-down picture would fit its shape, so say it.
    image = f"{shown(job.image)}{' (turned upright by its EXIF tag)' * record['turned_upright']}"
    largest = sorted(record["classes"], key=lambda entry: -entry["pixels"])[: 6 if alone else 3]
    found = ", ".join(
        f"{entry['name']} ({entry['pixels'] / pixels:.1%})" for entry in largest if entry["pixels"]
    )
    count = sum((entry["name"], entry["value"]) not in UNSURE for entry in record["classes"])
    size = f"{dimensions(record['shape'])}, {count} classes, " * alone
    parts = [
        f"{image}{'' if alone else f' -> {job.name}.*'}: found {found}",
        f"{record['changed']:.2%} of the pixels changed; {size}from {record['scores']}",
        _outcome(record),
    ]
    return "\n".join([("\n  " if alone else "; ").join(parts), *_details(record) * verbose])


def _outcome(record: dict[str, Any]) -> str:
    phrase = "converged with a certificate" if record["converged"] else "did not converge"
    if record["gap"] is None:
        phrase = "no certificate"
    if tiles := record.get("tiles"):
        phrase = f"{tiles['count']} tiles, {phrase.replace('converged with', 'each with')}"
    return f"{phrase}, {sum(record['seconds'].values()):.2f} s"


def _details(record: dict[str, Any]) -> list[str]:
    chosen = [f"{name.replace('_', ' ')} {value}" for name, value in record["chosen"].items()]
    bound = "" if record["upper_bound"] is None else f"upper bound {record['upper_bound']:.1f}, "
    gap = "" if record["gap"] is None else f"gap {record['gap'] / max(record['variables'], 1):.1e} a pixel, "
    method = f"{record['settings']['model']} by {record['solver']}"
    return [
        f"  rules  {', '.join(record['rules']) or 'none'}",
        *[f"  chose  {', '.join(chosen)}"] * bool(chosen),
        f"  model  {method}: {bound}{gap}{record['iterations']} iterations",
        "  time   " + ", ".join(f"{stage} {spent:.2f} s" for stage, spent in record["seconds"].items()),
    ]


def _of_instances(job: "Destination", record: dict[str, Any]) -> str:
    found = record["review"]
    parts = [f"{shown(job.image)}: refined {record['scores']}"]
    if masks := [each for each in found if not each["box"]]:
        parts.append(f"changed by {sum(each['changed'] for each in masks) / len(masks):.1%} on average")
    if boxes := len(found) - len(masks):
        parts.append(f"{boxes} cut out from boxes")
    if kept := sum(each["kept"] for each in found):
        parts.append(f"{kept} kept as given")
    return ", ".join([*parts, _outcome(record)])


def warn_of(image: Path, record: dict[str, Any]) -> None:
    for warning in filter(None, map(record.get, ("warning", "scores_warning", "loss_warning"))):
        say(f"Warning: {shown(image)}: {with_flags(warning)}", warning=True)
    warn_of_faults(image, record.get("faults", []))


def warn_of_faults(place: Path, faults: Sequence[dict[str, Any]]) -> None:
    for fault in faults[:_MOST_WARNINGS]:
        say(f"Warning: {shown(place)}: {fault['name']} is kept as it was: {fault['note']}", warning=True)
    if (more := len(faults) - _MOST_WARNINGS) > 0:
        say(f"Warning: {shown(place)}: and {more} more, which review.csv lists", warning=True)
