"""`lsm-seg infer` for instances and annotation sets, and the review page that ends any batch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import one_line
from lsm_seg.cli.batches import Batch, plan_summary, say, shown

if TYPE_CHECKING:
    from lsm_seg.runner.annotation_sets import AnnotationSet
    from lsm_seg.runner.destination import Destination
    from lsm_seg.runner.inference import Inference
    from lsm_seg.runner.instances import InstanceInference
    from lsm_seg.runner.review_page import Row

_MOST_WARNINGS = 5  # An image. The review lists them all.

exclusive_option = click.option(
    "--exclusive", is_flag=True, help="Let instances neither overlap nor leave a seam."
)


def inferred_instances(
    plain: "Inference",
    images: Sequence[Path],
    output: Path,
    force: bool,
    exclusive: bool,
    rle: bool,
    scheduler: str | None,
) -> bool:
    """Do all of the command if its inputs are instances or annotations, and say whether they are."""
    from lsm_seg.data.score_options import SEPARATE_KINDS
    from lsm_seg.runner.annotation_sets import find_annotations

    annotations, kind = find_annotations(plain.inputs.unary, images), plain.inputs.unary.options.kind
    if rle and not (annotations and annotations.coco):
        raise InputError("--rle is for COCO annotations; other formats have no RLE")
    if exclusive and not annotations and kind != "instances":
        raise InputError("--exclusive is for annotations, or --unary-kind instances")
    if not annotations and kind not in SEPARATE_KINDS:
        return False
    if plain.min_confidence is not None or "cutout" in plain.outputs:
        raise InputError("--min-confidence and the output cutout are not for instances or annotations")
    from lsm_seg.runner.instances import InstanceInference

    usual = click.get_current_context().get_parameter_source("outputs") == ParameterSource.DEFAULT
    inference = InstanceInference(
        **vars(replace(plain, outputs=() if annotations and usual else plain.outputs)),
        annotations=annotations.kind if annotations else None,
        exclusive=exclusive,
        usual_outputs=usual,
    )
    _infer(inference, annotations, images, output, force, rle, scheduler)
    return True


def _infer(
    inference: "InstanceInference",
    annotations: "AnnotationSet | None",
    images: Sequence[Path],
    output: Path,
    force: bool,
    rle: bool,
    scheduler: str | None,
) -> None:
    import json

    from lsm_seg.runner.instances import CocoJob
    from lsm_seg.runner.review_page import Row

    coco = annotations.coco if annotations else None
    batch = _planned_batch(inference, annotations, images, output, force)
    strays = [Row("", *title, note=fault) for title, fault in coco.faults.items()] if coco else []
    if annotations and coco:
        name = f"{annotations.source.stem}.refined"
        refined = plan_summary(
            output, name, [f"{name}.json"], annotations.source, [annotations.source], force, batch.images
        )
        for image, job in batch.jobs.items():
            batch.jobs[image] = CocoJob.of(job, coco.sheet(annotations.ids[image], rle))
        _warn_of_faults(annotations.source, [vars(row) for row in strays])
    batch.guard(inference.memory_needed, inference.memory_limit)

    skipped = written = 0
    for job, fresh in batch.run(inference, scheduler=scheduler):
        record = fresh or job.earlier()
        skipped, written = skipped + (not fresh), written + bool(fresh)
        if fresh:
            say(_summary(job, record))
        if record["warning"]:
            say(f"Warning: {shown(job.image)}: {record['warning']}", warning=True)
        _warn_of_faults(job.image, record.get("faults", []))
        if annotations and coco:
            coco.revise(annotations.ids[job.image], json.loads(record["revised"]))
    if skipped:
        say(f"Skipped {skipped} already finished with the same settings; --force does them again")
    if coco and (written or skipped or not batch.failed):
        refined.write({f"{name}.json": coco.as_bytes()})
        say(f"Wrote {shown(refined.output(f'{name}.json'))}")
    elif written:
        alone = len(batch.images) == 1
        say(f"Wrote {shown(job.output('*'))}" if alone else f"Wrote {written} results into {output}")
    review(batch, force, strays)
    batch.finish()


def review(batch: Batch, force: bool, strays: Sequence["Row"] = ()) -> None:
    """The page is a by-product, so a file of the user's in its place costs only a warning."""
    from lsm_seg.runner.review import REVIEW_FILES, write_review

    page, failed = batch.folder / REVIEW_FILES[0], set(batch.failed)
    done = [job.record_path for image, job in batch.jobs.items() if image not in failed]
    if not done or min(_changed(batch.folder / name) for name in REVIEW_FILES) > max(map(_changed, done)):
        return
    try:
        # It is the folder's, so that batches from several places can share one.
        destination = plan_summary(
            batch.folder, "review", REVIEW_FILES, batch.folder, batch.images[:1], force, batch.inputs()
        )
        write_review(destination, [path.name for path in done], strays)
    except InputError as error:
        say(f"Warning: no review page was written: {one_line(error)}", warning=True)
    else:
        say(f"Wrote {shown(page)}, which shows the most doubtful first")


def _changed(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _planned_batch(
    inference: "InstanceInference",
    annotations: "AnnotationSet | None",
    images: Sequence[Path],
    output: Path,
    force: bool,
) -> Batch:
    inputs, kinds, record = inference.inputs, list(inference.outputs), "json"
    if annotations is None:
        if inputs.unary.is_model:
            raise InputError(f"--unary-kind {inputs.unary.options.kind} needs masks; give them with --unary")
        batch = Batch.of(images, output, inputs)
        kinds += ["instances"] * ("labels" in kinds)
    else:
        for note in annotations.notes:
            say(f"Warning: {note}", warning=True)
        batch = Batch(list(annotations.files), output)
        batch.pair(annotations.files.__getitem__, shared=annotations.kind == "coco")
        if inputs.superpixels:
            batch.pair(inputs.layers_file, shared=inputs.superpixels.is_file())
        kinds += [annotations.kind] * (annotations.kind != "coco")
        places = {file.parent for file in annotations.files.values()}
        if annotations.kind == "labelme" and batch.folder in map(Path.resolve, places):
            record = "lsm.json"  # photo.json is the user's.
    batch.plan(kinds, force, record)
    return batch


def _summary(job: "Destination", record: dict[str, Any]) -> str:
    found, seconds = record["review"], sum(record["seconds"].values())
    parts = [f"{shown(job.image)}: refined {record['scores']}"]
    if found:
        parts.append(f"changed by {sum(each['changed'] for each in found) / len(found):.1%} on average")
    if kept := sum(each["kept"] for each in found):
        parts.append(f"{kept} kept as given, which the model would have erased")
    if record["gap"] is not None and record["variables"]:
        parts.append(f"gap {record['gap'] / record['variables']:.1e} a pixel")
    return ", ".join([*parts, f"{seconds:.2f} s"])


def _warn_of_faults(place: Path, faults: Sequence[dict[str, Any]]) -> None:
    for fault in faults[:_MOST_WARNINGS]:
        say(f"Warning: {shown(place)}: {fault['name']} is kept as it was: {fault['note']}", warning=True)
    if len(faults) > _MOST_WARNINGS:
        say(
            f"Warning: {shown(place)}: and {len(faults) - _MOST_WARNINGS} more, which review.csv lists",
            warning=True,
        )
