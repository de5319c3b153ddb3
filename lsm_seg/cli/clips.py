"""What `infer` and `cut` do for clips."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lsm_seg._base.errors import InputError, dimensions, first_few, one_line
from lsm_seg._base.jobs import run_jobs
from lsm_seg.cli.batches import Batch, named_files, say, share_memory, shown
from lsm_seg.cli.set_files import SetFiles
from lsm_seg.cli.summaries import warn_of
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.result.prediction import next_keyframe
from lsm_seg.engine.split.clip_windows import plan_windows
from lsm_seg.formats.registry import stem
from lsm_seg.formats.video import is_video
from lsm_seg.runner.clip_pairing import FRAMES, clip_files, clips_among, for_clips, pair_clips
from lsm_seg.runner.clips import ClipInference, ClipJob
from lsm_seg.runner.disk import check_room
from lsm_seg.runner.inference import Inference
from lsm_seg.runner.plan import check_plan, name_summary


def clip_batch(paths: Sequence[Path], output: Path, inputs: Inputs, keyframes: bool, force: bool) -> Batch:
    if keyframes and inputs.unary.is_model:
        raise InputError("--keyframes needs their masks; give them with --unary")
    inputs = for_clips(inputs)
    return Batch(paths, output, inputs, pair_clips(paths, inputs, keyframes, output, force))


def run_clips(
    batch: Batch,
    paths: Sequence[Path],
    inference: Inference,
    set_files: SetFiles,
    keyframes: bool,
    wants_video: bool,
    scheduler: str | None = None,
) -> None:
    """The batch has been planned."""
    origins = {batch.folder / FRAMES / stem(file): file for file in clip_files(paths)}
    jobs, needs = [], []
    for folder, frames in clips_among(batch.pairing.files).items():
        if not all(map(batch.pending.__contains__, frames)):
            continue
        job = _planned(batch, origins.get(folder, folder), frames, inference, wants_video)
        try:
            needs.append(
                plan_windows(job.clip(keyframes), Pipeline(inference.config), inference.memory_limit).need
            )
            jobs.append(job)
        except InputError as error:
            batch.fail(frames[0], one_line(error), job.origin)
    share_memory(needs, inference.memory_limit)
    if notice := check_room(
        (each for job in jobs for each in job.frames), inference.outputs, (), batch.folder
    ):
        say(notice, warning=True)
    set_files.begin()
    work, done = ClipInference(inference, keyframes), 0
    for outcome in run_jobs(work, jobs, scheduler=scheduler, description="clips"):
        if outcome.error is None:
            _tell(outcome.item, outcome.value)
            done += len(outcome.value)
        else:
            batch.fail(outcome.item.frames[0].files.image, outcome.error, outcome.item.origin)
    set_files.end(done)
    batch.finish()


def _planned(
    batch: Batch, origin: Path, frames: Sequence[Path], inference: Inference, wants_video: bool
) -> ClipJob:
    """A time-lapse's labels also come back as a stack."""
    jobs, name = [batch.jobs[each] for each in frames], origin.name if origin.is_dir() else stem(origin)
    is_stack = origin.is_file() and not is_video(origin) and "labels" in inference.outputs
    kinds = {"video": (f"{name}.webm",)} if wants_video else {}
    kinds |= {"stack": (f"{name}.labels.tif",)} if is_stack else {}
    whole = name_summary(batch.folder, f"{name}.clip", (), origin, frames[:1], jobs[0].destination.force)
    job = ClipJob(origin, jobs, replace(whole, kinds=kinds, is_set=True))
    if job.has_whole_files:
        check_plan([job.whole], [*batch.pairing.seen, *named_files()])
    return job


def _tell(job: ClipJob, frames: Sequence[dict[str, Any]]) -> None:
    keyframes = [str(each["frame"]) for each in frames if each["from_keyframe"] == 0]
    parts = [f"{len(frames)} frames of {dimensions(frames[0]['shape'])}"]
    if keyframes:
        parts.append(f"filled in from frame {first_few(keyframes, 8)} (counted from 0)")
    else:
        weight = statistics.median(each["chosen"]["temporal_weight"] for each in frames)
        changed = statistics.mean(each["changed"] for each in frames)
        parts.append(f"joined with a weight of {weight:.1f}; {changed:.2%} of the pixels changed")
    parts.append(
        "converged with a certificate" if all(each["converged"] for each in frames) else "did not converge"
    )
    say(f"{shown(job.origin)}: {', '.join(parts)}")
    if skipped := sum(not each["fresh"] for each in frames):
        say(f"  {skipped} were already finished with the same settings; --force does them again")
    if warned := [each for each in frames if each["warning"] or each["scores_warning"]]:
        warn_of(job.frames[warned[0]["frame"]].files.image, warned[0])
    if (at := next_keyframe(frames)) is not None:
        say(f"  most worth a mask of its own is frame {at}: {shown(job.frames[at].files.image)}")
    written = [job.frames[0].destination.folder, *map(job.whole.output, job.whole.endings)]
    say(f"Wrote {', '.join(str(shown(each)) for each in written)}")
