"""The images that each model helped and harmed most, and every object that a model lost."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import find_objects
from skimage.segmentation import find_boundaries

from lsm_seg._base.jobs import run_jobs
from lsm_seg.data.classes import VOID, Classes, distinct_colours
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.windows import extent, widened
from lsm_seg.engine.result.panel import drawn_colours, entropy_levels, highlighted, lay_out
from lsm_seg.evaluation.accumulator import true_objects
from lsm_seg.evaluation.evaluator import Evaluator, ImageEvaluator, Item
from lsm_seg.evaluation.report.tables import figure
from lsm_seg.evaluation.summary import Summary
from lsm_seg.models import ModelConfig

SIDES = {"helped": 1, "harmed": -1}
_CHANGE_COLOURS = {"fixed": (0, 114, 220), "broken": (230, 50, 0)}
_IMAGES_A_SIDE = 3
_LONGEST_SIDE, _OBJECT_SIDE = 320, 112
_MOST_OBJECTS = 2000  # that are drawn, at about 5 kB each
Legend = list[tuple[str, tuple[int, ...]]]


@dataclass(frozen=True)
class Example:
    model: str
    side: str
    title: str
    tiles: dict[str, Image.Image]


def draw_examples(
    evaluator: Evaluator, summary: Summary, config_for: Callable[[str, int], ModelConfig]
) -> list[Example]:
    """Each is solved again, with `config_for(model, the image's position)`."""
    positions = {sample.name: index for index, sample in enumerate(evaluator.samples)}
    chosen = [
        (model, side, name, figure(summary["ranked_by"], change, "+"))
        for model, ranking in summary["by_image"].items()
        for side, sign in SIDES.items()
        for name, change in list(ranking["changes"].items())[::sign][:_IMAGES_A_SIDE]
        if sign * change > 0
    ]
    jobs = [(evaluator.items[name], config_for(model, positions[name])) for model, _, name, _ in chosen]
    return [
        Example(model, side, f"{name}: {change} points", tiles)
        for (model, side, name, change), tiles in zip(chosen, _drawn(_tiles, evaluator, jobs), strict=True)
        if tiles
    ]


def _drawn(draw: Callable[..., Any], evaluator: Evaluator, jobs: Sequence[tuple]) -> list[Any]:
    """In order, with None for a job that failed."""
    work = partial(_draw, draw, evaluator.per_image)
    found = {each.item[0]: each.value for each in run_jobs(work, [*enumerate(jobs)], description="pictures")}
    return [found[number] for number in range(len(jobs))]


def _draw(draw: Callable[..., Any], per_image: ImageEvaluator, job: tuple[int, tuple]) -> Any:
    return draw(per_image, *job[1])


def _tiles(per_image: ImageEvaluator, item: Item, model: ModelConfig) -> dict[str, Image.Image]:
    loaded, given, result = per_image.shown(item, model)
    maps = {"truth": loaded.truth, "input": given.labels[()], "result": result.labels[()]}
    colours, (truth, before, after) = drawn_colours(per_image.classes), maps.values()
    if isinstance(loaded.sample.target, InstanceSet):  # Their numbers are not the truth's.
        count = max(int(each.max()) for each in maps.values())
        colours = np.array([(0, 0, 0), *distinct_colours(count)], np.uint8)
        truth, before, after = (each > 0 for each in maps.values())
    scored = loaded.truth != VOID
    marks = (before != truth) & (after == truth) & scored, (before == truth) & (after != truth) & scored
    # Of a volume, the slice in which most has changed.
    plane = np.any(marks, axis=0).sum(axis=(1, 2)).argmax() if truth.ndim == 3 else ...
    photo = _fitted(as_rgb(loaded.sample.image.pixels[()][plane], loaded.sample.image.reading))
    tiles = {"image": photo}
    tiles |= {name: _fitted(colours[each[plane]], Image.Resampling.NEAREST) for name, each in maps.items()}
    marked = {colour: mark[plane] for colour, mark in zip(_CHANGE_COLOURS.values(), marks, strict=True)}
    caption = "fixed {:,}, broken {:,}".format(*map(np.count_nonzero, marks))
    tiles[caption] = Image.fromarray(highlighted(np.array(photo), marked))
    if result.entropy is not None:
        tiles["entropy"] = _fitted(entropy_levels(result.entropy[()][plane], result.most_entropy))
    return tiles


def _fitted(
    pixels: np.ndarray, method: Image.Resampling = Image.Resampling.BICUBIC, side: int = _LONGEST_SIDE
) -> Image.Image:
    zoom = side / max(pixels.shape[:2])
    height, width = (max(round(each * zoom), 1) for each in pixels.shape[:2])
    return Image.fromarray(pixels).resize((width, height), method)


def draw_lost(evaluator: Evaluator, lost: Sequence[Summary]) -> list[tuple[Image.Image, list[Summary]]]:
    """Each object in its surroundings, with its rows of `lost`, one for each model that lost it."""
    rows = defaultdict(list)
    for row in lost:
        rows[row["image"], row["object"]].append(row)
    shown, numbers = list(rows)[:_MOST_OBJECTS], defaultdict(list)
    for name, number in shown:
        numbers[name].append(number)
    jobs = [(evaluator.items[name], own) for name, own in numbers.items()]
    crops = dict(zip(numbers, _drawn(_crops, evaluator, jobs), strict=True))
    return [(crops[name][number], rows[name, number]) for name, number in shown if crops[name]]


def _crops(per_image: ImageEvaluator, item: Item, numbers: Sequence[int]) -> dict[int, Image.Image]:
    image, objects = item.files.raster(), true_objects(item.labelled.read_truth(per_image.classes))
    boxes, picture, crops = find_objects(objects), as_rgb(image.pixels, image.reading), {}
    for number in numbers:
        window = widened(boxes[number - 1], max(extent(boxes[number - 1])) // 3 + 12, objects.shape)
        inside = objects[window] == number
        plane = inside.sum(axis=(1, 2)).argmax() if inside.ndim == 3 else ...
        crop = np.array(_fitted(picture[window][plane], side=_OBJECT_SIDE))
        # Any part of a pixel counts, so that a thin object shows.
        covered = np.array(_fitted(inside[plane].astype(np.float32), Image.Resampling.BOX, _OBJECT_SIDE)) > 0
        crop[find_boundaries(covered, connectivity=2)] = _CHANGE_COLOURS["broken"]
        crops[number] = Image.fromarray(crop)
    return crops


def legend(classes: Classes | None) -> Legend:
    """Instances have no `classes` to list."""
    if classes is None:
        return [*_CHANGE_COLOURS.items()]
    *colours, _, void = map(tuple, drawn_colours(classes).tolist())
    return [*zip(classes.names, colours, strict=True), ("not scored", void), *_CHANGE_COLOURS.items()]


def sheet(examples: Iterable[Example], key: Legend) -> Image.Image | None:
    """One below another. Each row's first title names its model and image."""
    rows = [
        {
            {"image": f"{each.model}, {each.title}"}.get(name, name): np.array(tile)
            for name, tile in each.tiles.items()
        }
        for each in examples
    ]
    return lay_out(rows, key) if rows else None
