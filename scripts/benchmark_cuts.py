"""Score cut-outs from any prompt or none, some beside OpenCV's grabCut, in one run and on one thread.

DATA holds SET/PART/{images,truth,rough/KIND}, as docs/results.md describes. Times are the processor's.
"""

import time
import warnings
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import numpy as np
from markdown_tables import markdown
from object_network.user import box_around, correcting_click, drawn_place
from PIL import Image
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from lsm_seg import Cutter, cut_out, segment_instances
from lsm_seg._base.threads import use_threads
from lsm_seg.evaluation.report.tables import Table

PROMPTS = ("more-scribbles", "few-scribbles", "box")
UNMARKED, BOX_MARGIN, ITERATIONS = 255, 5, 5
LOOSER = 0.15  # of a box, on each side
GOOD, MOST_CLICKS, QUESTIONS = 0.9, 20, 5


class LabelledImage(NamedTuple):
    path: Path
    image: np.ndarray
    truth: np.ndarray
    scored: np.ndarray

    def iou(self, found):
        return np.count_nonzero(found & self.truth) / np.count_nonzero((found | self.truth) & self.scored)

    def prompt(self, kind):
        if kind == "box":
            return {"box": box_around(self.truth, BOX_MARGIN)[:, ::-1].ravel()}
        file = self.path.parents[1] / "rough" / kind / f"{self.path.stem}.png"
        return {"scribbles": np.asarray(Image.open(file))}


def samples(folder, limit=None):
    paths = sorted((folder / "images").iterdir())
    for path in tqdm(paths[:: -(-len(paths) // (limit or len(paths)))], leave=False, disable=None):
        truth = np.asarray(Image.open(folder / "truth" / f"{path.stem}.png"))
        yield LabelledImage(path, np.asarray(Image.open(path).convert("RGB")), truth == 1, truth != UNMARKED)


def objects(folder, limit):
    """Each instance, where a set has them."""
    for sample in samples(folder, limit):
        if (file := folder / "instances" / f"{sample.path.stem}.png").exists():
            ids = np.asarray(Image.open(file))
            yield from (sample._replace(truth=ids == each) for each in np.unique(ids[ids > 0]))
        else:
            yield sample


def boxes(truth):
    """Tight, and looser."""
    corners = box_around(truth, 0)[:, ::-1]
    looser = corners + np.outer([-LOOSER, LOOSER], corners[1] - corners[0])
    return [
        box_around(truth, BOX_MARGIN)[:, ::-1].ravel(),
        np.int64(looser.clip(0, truth.shape[::-1])).ravel(),
    ]


def ours(image, **prompt):
    return cut_out(image, **prompt).labels > 0


def grab_cut(image, box=None, scribbles=None):
    cv2.setRNGSeed(0)
    if box is None:
        marks = np.where(scribbles == UNMARKED, cv2.GC_PR_BGD, scribbles).astype(np.uint8)
        rectangle, start = None, cv2.GC_INIT_WITH_MASK
    else:
        marks = np.zeros(image.shape[:2], np.uint8)
        # grabCut needs some background to learn from.
        size = np.minimum(box[2:] - box[:2], np.array(image.shape[1::-1]) - 1)
        rectangle, start = (*box[:2].tolist(), *size.tolist()), cv2.GC_INIT_WITH_RECT
    cv2.grabCut(image, marks, rectangle, np.zeros((1, 65)), np.zeros((1, 65)), ITERATIONS, start)
    return (marks == cv2.GC_FGD) | (marks == cv2.GC_PR_FGD)


def prompted(sample, method, kind):
    """IoU and seconds."""
    prompt, started = sample.prompt(kind), time.process_time()
    found = method(sample.image, **prompt)
    seconds = time.process_time() - started
    return sample.iou(found), seconds


def clicked(sample, choose=None):
    """IoU and seconds after each click. The first is at the object's middle, and `choose` places the rest."""
    found, allowed, started = np.zeros_like(sample.truth), sample.scored.copy(), time.process_time()
    cutter = Cutter(sample.image)
    preparing = time.process_time() - started
    while True:
        if choose and cutter.result:
            row, column = choose(cutter, allowed)
        else:
            row, column = correcting_click(sample.truth, found, allowed)
        allowed[row, column], started = False, time.process_time()
        # Where the truth is void, the user cannot say either.
        if sample.scored[row, column]:
            found = cutter.add(points=[(column, row)], point_labels=[sample.truth[row, column]]).labels > 0
        seconds, preparing = time.process_time() - started + preparing, 0
        yield sample.iou(found), seconds


def until_good(sample):
    steps = []
    for step in clicked(sample):
        steps.append(step)
        if step[0] >= GOOD or len(steps) == MOST_CLICKS:
            return np.array(steps)


def percent(values):
    return f"{100 * np.mean(values):.1f}"


def milliseconds(seconds):
    return f"{1000 * np.median(seconds):.0f}"


def prompt_table(folder, limit):
    found = np.array(
        [
            [[prompted(sample, method, kind) for method in (ours, grab_cut)] for kind in PROMPTS]
            for sample in samples(folder, limit)
        ]
    )
    rows = [
        [kind, *map(percent, ious), *map(percent, ious.min(axis=1)), *map(milliseconds, seconds)]
        for kind, (ious, seconds) in zip(PROMPTS, found.transpose(1, 3, 2, 0), strict=True)
    ]
    headings = ["Prompt", "IoU", "grabCut's", "Worst image", "grabCut's", "Median ms", "grabCut's"]
    return Table("One prompt:", headings, rows)


def click_row(folder, limit):
    runs = [until_good(sample) for sample in samples(folder, limit)]
    return [
        f"{np.mean([len(steps) for steps in runs]):.1f}",
        f"{sum(steps[-1, 0] < GOOD for steps in runs)} of {len(runs)}",
        percent([steps[0, 0] for steps in runs]),
        milliseconds([steps[0, 1] for steps in runs]),
        milliseconds(np.concatenate([steps[1:, 1] for steps in runs])),
    ]


def question_row(folder, limit):
    random = np.random.default_rng(0)

    def at_random(_, allowed):
        return drawn_place(allowed, random)

    def suggested(cutter, allowed):
        point = cutter.suggest()
        return point[::-1] if point else at_random(cutter, allowed)

    def last_iou(sample, choose):
        steps = clicked(sample, choose)
        return [next(steps) for _ in range(1 + QUESTIONS)][-1][0]

    found = np.array(
        [[last_iou(sample, choose) for choose in (suggested, at_random)] for sample in samples(folder, limit)]
    )
    return [*map(percent, found.T), f"{np.count_nonzero(found[:, 0] > found[:, 1])} of {len(found)}"]


def subject_row(folder, limit):
    ious, seconds, unclear = [], [], []
    for sample in samples(folder, limit):
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            started = time.process_time()
            ious.append(sample.iou(ours(sample.image)))
        seconds.append(time.process_time() - started)
        unclear.append(bool(told))
    return [percent(ious), percent(min(ious)), f"{sum(unclear)} of {len(ious)}", milliseconds(seconds)]


def box_row(folder, limit):
    """The boxes of one picture are given together."""
    ious, seconds = ([], []), []
    for _, group in groupby(objects(folder, limit), key=lambda each: each.path):
        together = list(group)
        for found, own in zip(ious, zip(*(boxes(each.truth) for each in together), strict=True), strict=True):
            started = time.process_time()
            masks = segment_instances(together[0].image, boxes=own).masks
            seconds.append((time.process_time() - started) / len(own))
            found += map(LabelledImage.iou, together, masks)
    return [str(len(ious[0])), *map(percent, ious), percent(min(ious[0])), milliseconds(seconds)]


SET_TABLES = {
    "subjects": ("No prompt:", ["IoU", "Worst image", "No clear subject", "Median ms"], subject_row),
    "boxes": ("Boxes:", ["Objects", "IoU, tight", "Looser", "Worst tight one", "Median ms"], box_row),
    "clicks": (
        "Clicks at the middle of the largest error:",
        ["Clicks to 90 %", f"Not there after {MOST_CLICKS}", "IoU after one", "First, ms", "Later, ms"],
        click_row,
    ),
    "questions": (
        f"IoU after a click at the object's middle and {QUESTIONS} more:",
        ["Where `suggest()` asks", "At random", "`suggest()` is ahead on"],
        question_row,
    ),
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--part", type=click.Choice(["test", "validation"]), default="test", show_default=True)
@click.option(
    "--table", "tables", type=click.Choice(["prompts", *SET_TABLES]), multiple=True, help="[default: all]"
)
@click.option("--sets", default="grabcut,davis", show_default=True, help="For all tables but prompts.")
@click.option("--limit", type=click.IntRange(min=1), help="At most this many images of a set, evenly spread.")
def benchmark(data, part, tables, sets, limit):
    cv2.setNumThreads(1)
    with use_threads(1), threadpool_limits(1):
        prompted(next(samples(data / "grabcut" / part)), ours, "box")  # Kernels and weights are loaded once.
        for name in tables or ("prompts", *SET_TABLES):
            if name == "prompts":
                table = prompt_table(data / "grabcut" / part, limit)
            else:
                title, headings, row = SET_TABLES[name]
                rows = [[f"`{each}`", *row(data / each / part, limit)] for each in sets.split(",")]
                table = Table(title, ["Set", *headings], rows)
            click.echo(markdown(table) + "\n")


if __name__ == "__main__":
    benchmark()
