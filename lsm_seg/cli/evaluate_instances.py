"""`lsm-seg evaluate` for instances and annotation sets."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg.cli import scoring
from lsm_seg.cli.batches import announce_unary, plan_summary, share_memory, shown

if TYPE_CHECKING:
    from lsm_seg.engine.inputs import Inputs
    from lsm_seg.evaluation.datasets.labelled import Dataset
    from lsm_seg.models import ModelConfig


def annotated_truth(truth: Path, images: Path) -> dict[Path, Path] | None:
    """Each image's file of annotations, if the truth is annotations."""
    from lsm_seg.runner.annotation_sets import annotations_in

    found = annotations_in(truth, [images])
    return found.files if found else None


def evaluated_instances(
    dataset: "Dataset",
    inputs: "Inputs",
    configs: Mapping[str, "ModelConfig"],
    solving: Mapping[str, Any],
    exclusive: bool,
    output: Path,
    force: bool,
    max_memory: float,
    scheduler: str | None,
) -> bool:
    """Do all of the command if its inputs are instances or annotations, and say whether they are."""
    from lsm_seg.data.score_options import SEPARATE_KINDS
    from lsm_seg.runner.annotation_sets import SUFFIXES, annotations_in, find_annotations

    kind, folders = inputs.unary.options.kind, [dataset.samples[0].image.parent]
    rough = None if dataset.is_msrc else find_annotations(inputs.unary, folders)
    is_annotated = dataset.samples[0].truth.suffix.lower() in SUFFIXES
    if not rough and kind != "instances" and (exclusive or is_annotated):
        what = "--exclusive" if exclusive else "annotations as the truth"
        raise InputError(f"with {what}, --unary must be annotations, or masks with --unary-kind instances")
    if not rough and kind not in SEPARATE_KINDS:
        return False
    if dataset.is_msrc or inputs.unary.is_model:
        raise InputError(f"--unary-kind {kind} needs your own --images, --truth and --unary")
    from lsm_seg.evaluation.instance_scoring import InstanceScoring
    from lsm_seg.evaluation.report import instance_scores as report
    from lsm_seg.runner.instances import memory_for_instances
    from lsm_seg.runner.memory import Work

    if not rough:
        announce_unary(inputs.unary, len(dataset.samples))
    images, needs = [sample.image for sample in dataset.samples], []
    for image in images:
        with suppress(InputError, OSError):  # Reported when the image is read.
            volume = False if rough else inputs.unary.is_volume(image, inputs.spacing)
            needs.append(
                memory_for_instances(
                    Work(inputs, list(configs.values()), solving), image, math.inf, exclusive, volume
                )
            )
    share_memory(needs, max_memory)
    read = [*(sample.truth for sample in dataset.samples), *(rough.files.values() if rough else ())]
    destination = plan_summary(output, "report", report.FILES, folders[0], images, force, read)
    truth = annotations_in(Path(dataset.truth), folders) if is_annotated else None
    matches, failures = InstanceScoring(inputs, solving, exclusive).of_dataset(
        dataset, configs, (rough, truth), output, scheduler
    )
    words = f"{rough.kind} annotations" if rough else kind
    summary = report.summarise(dataset, inputs.unary.name, words, configs, matches, failures)
    summary |= {"solving": solving, "exclusive": exclusive}
    click.echo(report.as_text(summary))
    destination.write(report.files(summary))
    click.echo(
        f"Wrote {shown(destination.output('report.html'))}, with metrics.json and two CSV files beside it."
    )
    scoring.refuse_to_end_well(failures)
    return True
