"""Score the sam2 model's cut-outs and its time beside SAM 2 alone, in one run and on one thread.

DATA holds SET/PART/{images,truth,rough/KIND}, as docs/results.md describes. Times are the processor's, and
need the sam2 extra for their peer.
"""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
from benchmark_cuts import GOOD, MOST_CLICKS, boxes, objects, percent, samples
from markdown_tables import markdown
from object_network.user import correcting_click
from PIL import Image
from plain_sam2 import Predictor

from lsm_seg import Cutter, segment
from lsm_seg._base.cache import StageCache
from lsm_seg._base.threads import use_threads
from lsm_seg.data.decoded import Decoded
from lsm_seg.engine.read.inputs import Inputs
from lsm_seg.engine.read.source import SampleSource
from lsm_seg.evaluation.report.tables import Table
from lsm_seg.sam2.network import Sam2
from lsm_seg.sam2.runtimes import TorchRuntime
from lsm_seg.sam2.weights import DEFAULT_BACKBONE, Weights

TIMED = 5  # images


class Ours:
    """A Cutter with the peer's methods, and with a stage cache."""

    def __init__(self, picture, stages):
        self.cutter = Cutter(SampleSource(Inputs(cache=stages), Decoded.of(picture), prompts={}), "sam2")

    def box(self, box):
        return self.cutter.add(box=box).labels > 0

    def click(self, x, y, inside):
        return self.cutter.add(points=[(x, y)], point_labels=[int(inside)]).labels > 0


def clicks_needed(sample, cutter):
    found, allowed = np.zeros_like(sample.truth), sample.scored.copy()
    for count in range(1, MOST_CLICKS + 1):
        row, column = correcting_click(sample.truth, found, allowed)
        allowed[row, column], found = False, cutter.click(column, row, sample.truth[row, column])
        if sample.iou(found) >= GOOD:
            return count
    return MOST_CLICKS


def cut_row(folder, limit, stages):
    ious, clicks, methods = [], [], (Ours, Predictor)
    for sample in objects(folder, limit):
        image, tried = sample.image, boxes(sample.truth)
        ious.append([[sample.iou(method(image, stages).box(box)) for method in methods] for box in tried])
        clicks.append([clicks_needed(sample, method(image, stages)) for method in methods])
    pairs = [" / ".join(map(percent, each)) for each in np.moveaxis(ious, 0, -1)]
    return [str(len(ious)), *pairs, " / ".join(f"{each:.1f}" for each in np.mean(clicks, axis=0))]


def jobs(sample, mask, scenes, on_torch):
    """For one object of a photograph, with ten pieces of it as instances; and for scores of many classes."""
    ranks, box = np.cumsum(mask.T).reshape(mask.T.shape).T, sample.prompt("box")["box"]
    pieces = mask * np.ceil(10 * ranks / ranks.max()).astype(int)
    cutter, ours = Ours(sample.image, StageCache(None)), partial(segment, model="sam2", threads=1)
    row, column = correcting_click(sample.truth, np.zeros_like(sample.truth), sample.scored)
    return {
        "SAM 2 alone on torch, from a box": lambda: Predictor(sample.image, network=on_torch).box(box),
        "The same on our graphs": lambda: Predictor(sample.image).box(box),
        "`sam2`, one mask": partial(ours, sample.image, mask),
        **{f"`{name}`'s scores": partial(ours, *files) for name, files in scenes.items()},
        "Ten instances": partial(ours, sample.image, pieces, "instances"),
        "A box": lambda: Ours(sample.image, StageCache(None)).box(box),
        "A first click": lambda: cutter.click(column, row, True),
        "A second click": lambda: cutter.click(column + 9, row, True),
    }


def time_rows(data, part):
    """Medians, with the weights loaded and nothing cached."""
    on_torch, seconds = Sam2(TorchRuntime(Weights.of(DEFAULT_BACKBONE), "cpu")), defaultdict(list)
    for number, sample in enumerate(samples(data / "davis" / part, TIMED)):
        mask = np.asarray(Image.open(sample.path.parents[1] / "rough" / "osvos" / f"{sample.path.stem}.png"))
        scenes = {
            name: [
                sorted((data / name / part / each).iterdir())[number] for each in ("images", "rough/dinov2")
            ]
            for name in ("camvid", "clothes")
        }
        for name, job in jobs(sample, mask, scenes, on_torch).items():
            started = time.process_time()
            job()
            seconds[name].append(time.process_time() - started)
    medians = {name: np.median(each) for name, each in seconds.items()}
    unit = next(iter(medians.values()))
    return [[name, f"{each:.2f}", f"{each / unit:.2f}"] for name, each in medians.items()]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--part", type=click.Choice(["test", "validation"]), default="test", show_default=True)
@click.option("--limit", type=click.IntRange(min=1), help="At most this many images of a set, evenly spread.")
@click.option("--cache-dir", type=Path, help="Keep the encodings here. The table of times does not use it.")
@click.option("--cuts/--no-cuts", default=True, help="Whether to score cut-outs.")
@click.option("--times/--no-times", default=True, help="Whether to time.")
def benchmark(data, part, limit, cache_dir, cuts, times):
    cv2.setNumThreads(1)
    with use_threads(1):
        if cuts:
            sets, stages = ("grabcut", "davis", "people", "ecssd", "sod", "voc"), StageCache(cache_dir)
            rows = [[f"`{each}`", *cut_row(data / each / part, limit, stages)] for each in sets]
            headings = ["Set", "Objects", "IoU, tight box", "Looser box", "Clicks to 90 %"]
            click.echo(markdown(Table("`sam2` / SAM 2 alone:", headings, rows)) + "\n")
        if times:
            click.echo(markdown(Table("Time:", ["", "Seconds", "In predictions"], time_rows(data, part))))


if __name__ == "__main__":
    benchmark()
