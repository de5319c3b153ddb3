"""Score the sam2 model's cut-outs and its time beside SAM 2 alone, in one run and on one thread.

DATA holds SET/PART/{images,truth,rough/KIND}, as docs/results.md describes. Times are the processor's.
"""

import time
from pathlib import Path

import click
import cv2
import numpy as np
from benchmark_cuts import GOOD, MOST_CLICKS, percent, samples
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
    ious, clicks = [], []
    for sample in samples(folder, limit):
        box, methods = sample.prompt("box")["box"], (Ours, Predictor)
        ious.append([sample.iou(method(sample.image, stages).box(box)) for method in methods])
        clicks.append([clicks_needed(sample, method(sample.image, stages)) for method in methods])
    return [
        str(len(ious)),
        *map(percent, np.transpose(ious)),
        *(f"{each:.1f}" for each in np.mean(clicks, axis=0)),
    ]


def time_rows(folder):
    """With nothing cached: one object of a photograph, and then ten pieces of it as instances."""
    sample = next(samples(folder))
    mask = np.asarray(Image.open(folder / "rough" / "osvos" / f"{sample.path.stem}.png"))
    ranks = np.cumsum(mask.T).reshape(mask.T.shape).T
    pieces = mask * np.ceil(10 * ranks / ranks.max()).astype(int)
    cutter = Ours(sample.image, StageCache(None))
    row, column = correcting_click(sample.truth, np.zeros_like(sample.truth), sample.scored)
    jobs = {
        "SAM 2 alone, from a box": lambda: Predictor(sample.image).box(sample.prompt("box")["box"]),
        "`sam2`, one mask": lambda: segment(sample.image, mask, model="sam2", threads=1),
        "`sam2`, ten instances": lambda: segment(sample.image, pieces, "instances", "sam2", threads=1),
        "`sam2`, a first click": lambda: cutter.click(column, row, True),
        "`sam2`, a second click": lambda: cutter.click(column + 9, row, True),
    }
    for name, job in jobs.items():
        started = time.process_time()
        job()
        yield [name, f"{time.process_time() - started:.2f}"]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--part", type=click.Choice(["test", "validation"]), default="test", show_default=True)
@click.option("--limit", type=click.IntRange(min=1), help="At most this many images of a set, evenly spread.")
@click.option("--cache-dir", type=Path, help="Keep the encodings here. The table of times does not use it.")
def benchmark(data, part, limit, cache_dir):
    cv2.setNumThreads(1)
    with use_threads(1):
        sets, stages = ("grabcut", "davis"), StageCache(cache_dir)
        rows = [[f"`{each}`", *cut_row(data / each / part, limit, stages)] for each in sets]
        headings = ["Set", "Images", "IoU from a box", "SAM 2 alone", "Clicks to 90 %", "SAM 2 alone"]
        click.echo(markdown(Table("Cut-outs:", headings, rows)) + "\n")
        click.echo(markdown(Table("Time:", ["", "Seconds"], list(time_rows(data / "davis" / part)))))


if __name__ == "__main__":
    benchmark()
