"""The job of one clip: each frame is written as an image is, and then the files that cover them all."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from lsm_seg._base.cache import content_key
from lsm_seg._base.countdown import Countdown
from lsm_seg._base.threads import map_threads
from lsm_seg.data.classes import VOID, Classes
from lsm_seg.data.raster import as_rgb
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.predict import predict_frames
from lsm_seg.engine.read.clip import Clip
from lsm_seg.engine.result.changes import given_labels
from lsm_seg.engine.result.panel import overlaid
from lsm_seg.engine.split.clip_windows import plan_windows
from lsm_seg.formats.registry import decode
from lsm_seg.formats.video import frame_rate, write_webm
from lsm_seg.runner.data_set import recorded_classes
from lsm_seg.runner.destination import Content, Destination
from lsm_seg.runner.inference import Inference, Job
from lsm_seg.runner.records import Record

_WIDEST = 720  # pixels of a frame in the video
_TOLD = ("frame", "from_keyframe", "changed", "converged", "warning", "scores_warning", "chosen", "shape")


class ClipJob(NamedTuple):
    """`origin` is a file or a folder of frames. `whole` has the video and the stack that are wanted."""

    origin: Path
    frames: Sequence[Job]
    whole: Destination

    @property
    def has_whole_files(self) -> bool:
        """To write, or to remove because they show an earlier result."""
        return bool(self.whole.kinds or self.whole.earlier())

    def clip(self, by_keyframes: bool) -> Clip:
        return Clip([job.files for job in self.frames], by_keyframes)


@dataclass(frozen=True)
class ClipInference:
    """A call does what is left of one job, and returns a little of each frame's record."""

    inference: Inference
    by_keyframes: bool

    def __call__(self, job: ClipJob) -> list[Record]:
        inference, clip = self.inference, job.clip(self.by_keyframes)
        limit, frames = inference.memory_limit, job.frames
        # A frame's result depends on its neighbours', and with keyframes on those of frames far away.
        cores = [core.stop for core in plan_windows(clip, Pipeline(inference.config), limit)[0]]
        whole = content_key([each.identity() for each in clip.frames], self.by_keyframes, cores)
        keys = [inference.keys(files, [whole, at]) for at, (files, _) in enumerate(frames)]
        wanted = {at for at, own in enumerate(keys) if not inference.is_finished(frames[at], own)}

        def write(at: int) -> None:
            inference.write(frames[at], window[at](), keys[at])

        with closing(Countdown(len(wanted), "frames")) as countdown:
            for window in predict_frames(clip, inference.config, limit, wanted):
                map_threads(write, list(window))
                countdown.advance(len(window))
                window.clear()
        key = content_key([each.files for each in keys])
        if job.has_whole_files and not job.whole.is_finished(key, job.whole.kinds):
            with job.whole.work_folder() as work:
                job.whole.write(_whole_files(job, clip, work), {"key": key, "outputs": list(job.whole.kinds)})
        return [_told(destination) | {"fresh": at in wanted} for at, (_, destination) in enumerate(frames)]


def _told(destination: Destination) -> Record:
    record = destination.earlier() or {}
    return {name: record.get(name) for name in _TOLD} | {"uncertain": record["review"][0]["uncertain"]}


def _labels(destination: Destination) -> np.ndarray:
    record = destination.earlier() or {}
    return decode(destination.output("png" if "png" in record["files"] else "labels.npy"), "a result").array


def _whole_files(job: ClipJob, clip: Clip, work: Path) -> dict[str, Content]:
    """From the frames' files, so that a resumed run needs no more than those."""
    files: dict[str, Content] = {}
    for kind, (name,) in job.whole.kinds.items():
        files[name] = draft = work / f"draft{Path(name).suffix}"
        if kind == "video":
            write_webm(draft, _before_and_after(job, clip), frame_rate(job.origin))
            continue
        import tifffile

        planes, shape = (_labels(each) for _, each in job.frames), (len(job.frames), *clip.shape)
        dtype = _labels(job.frames[0].destination).dtype
        settings: dict[str, Any] = {"photometric": "minisblack", "metadata": {"axes": "TYX"}}
        tifffile.imwrite(draft, planes, shape=shape, dtype=dtype, compression="zlib", **settings)
    return files


def _before_and_after(job: ClipJob, clip: Clip) -> Iterator[np.ndarray]:
    scale = min(_WIDEST / max(clip.shape), 1)
    size = [2 * math.ceil(side * scale / 2) for side in clip.shape[::-1]]
    for at, (files, destination) in enumerate(job.frames):
        classes, image = recorded_classes(destination.earlier() or {}), clip.image(at)
        photo = cv2.resize(as_rgb(image.pixels, image.reading), size, interpolation=cv2.INTER_AREA)
        tinted, places = partial(_tinted, photo, classes), dict(zip(classes.values, count()))
        values, inverse = np.unique(_labels(destination), return_inverse=True)
        after = tinted(np.array([places.get(each, VOID) for each in values.tolist()])[inverse])
        has_own = files.scores or files.inputs.unary.is_model
        before = tinted(given_labels(clip.in_classes(clip.read(at)).scores)) if has_own else photo
        yield np.hstack([before, after])


def _tinted(photo: np.ndarray, classes: Classes, labels: np.ndarray) -> np.ndarray:
    small = cv2.resize(labels.astype(np.int16), photo.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return overlaid(photo, small, classes, classes.objects)
