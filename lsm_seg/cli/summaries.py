"""What `infer` says of each image, and of the whole set."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsm_seg._base.errors import dimensions, first_few, with_flags
from lsm_seg.cli.batches import say, shown, warn

if TYPE_CHECKING:
    from lsm_seg.runner.data_set import DataSet
    from lsm_seg.runner.destination import Destination
    from lsm_seg.runner.review import Review

_MOST_WARNINGS = 5  # An image. The review lists them all.
_HIGH_DOUBT = 0.25
_BOLDER = "try --model sam2, or a higher --roughness"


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
    if alone and _is_timid(record):
        parts.append(
            f"little changed, yet the doubt is high: {_BOLDER} (it was {record['chosen']['roughness']:.1f})"
        )
    return "\n".join([("\n  " if alone else "; ").join(parts), *_details(record) * verbose])


def _is_timid(record: dict[str, Any]) -> bool:
    """Whether the refiner alone left as it was something that is likely to be wrong."""
    by_sam2 = any(layer["kind"] == "sam2" for layer in record["settings"].get("layers", ()))
    doubts = [each for each in record.get("review", ()) if "doubt" in each and not each.get("box")]
    return (
        "roughness" in record.get("chosen", ())
        and not by_sam2
        and any(each["doubt"] > max(_HIGH_DOUBT, 4 * each["changed"]) for each in doubts)
    )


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


def warn_of(image: Path, record: dict[str, Any], with_losses: bool = True) -> None:
    for kind in ("warning", "scores_warning", *["loss_warning"] * with_losses):
        if warning := record.get(kind):
            warn(f"{shown(image)}: {with_flags(warning)}")
    warn_of_faults(image, [(fault["name"], fault["note"]) for fault in record.get("faults", ())])


def warn_of_faults(place: Path, faults: Sequence[tuple[str, str]]) -> None:
    for name, note in faults[:_MOST_WARNINGS]:
        warn(f"{shown(place)}: {name} is kept as it was: {note}")
    if (more := len(faults) - _MOST_WARNINGS) > 0:
        warn(f"{shown(place)}: and {more} more, which review.csv lists")


def tell_of_set(review: "Review", has_page: bool) -> None:
    """Only what changed is known. Whether for the better, `evaluate` measures."""
    data, items, failed = review.data, review.ranked, review.failed
    changed, images = [item for item in items if item.differs], len(data.names)
    unit = "objects" if any(item.name for item in items) else "images"
    lines = {"changed": f"{len(changed)} of {len(items)} {unit}"}
    if measured := [item for item in changed if item.changed]:
        median = statistics.median(item.changed or 0 for item in measured)
        most = max(measured, key=lambda item: item.changed or 0)
        lines["changed"] += (
            f", by a median of {median:.1%} of the objects' pixels; most in {most.title} ({most.changed:.1%})"
        )
    if lost := [data.names[each["image"]] for each in data.results.values() if each.get("lost")]:
        lines["lost"] = f"most of an object in {len(lost)}, rightly or not: {first_few(lost)}"
    if timid := [data.names[each["image"]] for each in data.results.values() if _is_timid(each)]:
        lines["in doubt"] = f"yet little changed in {len(timid)}: {first_few(timid)}; {_BOLDER}"
    lines["failed"] = f"{len(failed)}: {first_few(item.title for item in failed)}" if failed else "none"
    if data.withdrawn:
        gone = first_few(Path(each["image"]).name for each in data.withdrawn)
        lines["left out"] = (
            f"{len(data.withdrawn)} no longer in the set, whose results you may delete: {gone}"
        )
    if changed and has_page:
        first = first_few(item.title for item in changed)
        lines["look at"] = (
            f"{shown(data.folder / 'review.html')}, to accept or reject; most in doubt are {first}"
        )
    say(f"{shown(data.folder)} holds {images} image{'s' * (images != 1)}")
    for heading, text in lines.items():
        say(f"  {heading:9} {text}")


def tell_of_exports(data: "DataSet", to: str | None) -> None:
    records = data.results.values()
    own = [each["exports"][to] for each in records if to in each["exports"]]
    if specks := sum(each.get("specks", 0) for each in own):
        say(f"Left {specks} specks out of the {to} objects; --min-area sets the least size, and 0 keeps all")
    if keeps := [each["keeps_zero"] for each in own if "keeps_zero" in each]:
        taken = (
            "exported, since it does not surround the others"
            if keeps[0]
            else "taken for the background, and not exported"
        )
        say(f"Class 0 has no name, and is {taken}; to choose, name the classes with --classes")
    for name in sorted({name for each in records for name in each["exports"]}):
        if behind := [
            each for each in records if each["exports"].get(name, {}).get("of") != each["refinement"]
        ]:
            images = first_few(data.names[each["image"]] for each in behind)
            warn(
                f"the {name} files lack the latest results of {len(behind)} images; "
                f"give --to {name} for {images}"
            )
