"""The best and worst images of an evaluation, with each model's labels and entropy."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from lsm_seg._base.jobs import run_jobs
from lsm_seg.data.classes import distinct_colours
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.raster import as_rgb
from lsm_seg.engine.result.panel import entropy_levels
from lsm_seg.evaluation.evaluator import Evaluator, ImageEvaluator, Job
from lsm_seg.evaluation.summary import Summary
from lsm_seg.models import ModelConfig

_IMAGES_A_SIDE = 3
_MOST_MODELS = 4
_LONGEST_SIDE = 320


@dataclass(frozen=True)
class GalleryItem:
    """PNG files: the image, its truth, and for each model its labels and its entropy if it has one."""

    name: str
    image: bytes
    truth: bytes
    results: dict[str, tuple[bytes, bytes | None]]


def draw_gallery(
    evaluator: Evaluator, summary: Summary, config_for: Callable[[str, int], ModelConfig]
) -> dict[str, list[GalleryItem]]:
    """Examples under their headings. Each is solved again, with `config_for(model, the image's position)`."""
    models = list(summary["models"])
    leader = max(models, key=lambda model: summary["models"][model]["all"]["accuracy"] or 0)
    # Those that the thesis's Figures 6.6 to 6.8 compare go first.
    preferred = [
        model for model in dict.fromkeys([leader, "unary", "pair", "bp", *models]) if model in models
    ]
    shown = sorted(preferred[:_MOST_MODELS], key=models.index)
    accuracy = {name: bands["all"]["accuracy"] for name, bands in summary["images"][leader].items()}
    scored = [sample for sample in evaluator.samples if accuracy[sample.name] is not None]
    # An image that is all one class is right or wrong as a whole, and shows nothing.
    varied = [sample for sample in scored if summary["images"][leader][sample.name]["all"]["auc"] is not None]
    for_report = sorted(varied or scored, key=lambda sample: -accuracy[sample.name])
    best = for_report[: min(_IMAGES_A_SIDE, (len(for_report) + 1) // 2)]
    sides = {
        f"Best images for {leader}": best,
        f"Worst images for {leader}": for_report[len(best) :][::-1][:_IMAGES_A_SIDE],
    }
    jobs = [
        (
            evaluator.items[sample.name],
            {model: config_for(model, evaluator.samples.index(sample)) for model in shown},
        )
        for side in sides.values()
        for sample in side
    ]
    outcomes = run_jobs(partial(_example, evaluator.per_image), jobs, workers=1, description="pictures")
    drawn = {outcome.item[0].labelled.name: outcome.value for outcome in outcomes}
    return {
        title: [drawn[sample.name] for sample in side if drawn[sample.name]]
        for title, side in sides.items()
        if side
    }


def _example(per_image: ImageEvaluator, job: Job) -> GalleryItem:
    item, configs = job
    loaded = per_image.load(item)
    truth, many = loaded.truth, isinstance(loaded.sample.target, InstanceSet)
    own = (
        [(0, 0, 0), *distinct_colours(max(truth.max(), len(loaded.sample.classes)))]
        if many
        else per_image.classes.colours
    )
    colours = np.array([*own, (0, 0, 0)], np.uint8)

    def png(pixels: np.ndarray) -> bytes:
        picture = Image.fromarray(pixels[len(pixels) // 2] if truth.ndim == 3 else pixels)
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        content = io.BytesIO()
        picture.save(content, "PNG")
        return content.getvalue()

    results = {
        model: (
            png(colours[result.labels[()]]),
            None if result.entropy is None else png(entropy_levels(result.entropy[()], result.most_entropy)),
        )
        for model, (result, _) in zip(configs, per_image.solve(loaded, configs.values()), strict=True)
    }
    return GalleryItem(
        item.labelled.name,
        png(as_rgb(loaded.sample.image.pixels[()], loaded.sample.image.reading)),
        png(colours[truth]),
        results,
    )
