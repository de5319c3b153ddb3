"""The tile splitter: a sample that does not fit in memory is solved in overlapping tiles."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsm_seg._base.errors import ConvergenceWarning, InputError, LossWarning
from lsm_seg._base.jobs import at_most_workers, run_jobs
from lsm_seg._base.store import ResultStore
from lsm_seg.data.decoded import Window
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.windows import extent, index_within, sampled, within
from lsm_seg.engine.config import PredictConfig, Workspace
from lsm_seg.engine.image_stats import image_stats, tile_scene
from lsm_seg.engine.memory import extent_of, peak_bytes
from lsm_seg.engine.overview import solved_overview
from lsm_seg.engine.predict import predict_scene
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.changes import Loss, changed_pixels, describe_losses, largest_losses
from lsm_seg.engine.result.prediction import Certificate, Prediction, Preview, merged_choices, preview_index
from lsm_seg.engine.split.tile_store import TileStore
from lsm_seg.engine.split.tiling import reach_of, tiling_within
from lsm_seg.refiner.stats import ImageStats

_CERTIFIED = (
    "each tile's own problem, with its margin; the gap is the sum of theirs. Nothing bounds the whole image"
)
_PREVIEW = ("image", "given", "labels", "marginals", "entropy")
Facts = dict[str, Any]


def predict_tiles(sample: Sample, config: PredictConfig, workspace: Workspace) -> Prediction:
    """Tiles that the workspace holds for this sample are not solved again."""
    plan = partial(tiling_within, workspace.limit, extent_of(sample), config, sample.image.spacing)
    overview = solved_overview(sample, config, plan())
    dense = replace(sample, target=overview) if overview else sample
    stats = image_stats(dense, config.model, plan())
    model = config.model.model_copy(update={"roughness": stats and stats.roughness})
    tiling = plan(reach_of(model, sample.layers is not None))
    arrays = TileStore.within(workspace.folder, tiling, [workspace.key, sorted(workspace.outputs)])
    store, cores = ResultStore(arrays.folder), {str(_corner(core)): core for core in tiling.cores()}

    def facts_of(name: str) -> Facts:
        return json.loads(store.get([name], "tile")[0])

    pending = [
        core
        for name, core in cores.items()
        if not (store.done(name) and arrays.has(core, facts_of(name)["arrays"]))
    ]
    needed = peak_bytes(extent_of(sample)._replace(shape=tiling.largest), config)
    solve = partial(_solve_tile, dense, replace(config, model=model, callback=None), stats, arrays, workspace)
    # This process solves the first tile, and may not give that memory back. It alone has a sample in memory.
    workers = 1 if isinstance(sample.image, Raster) else int(min(workspace.limit / needed - 1, len(cores)))
    with at_most_workers(workers):
        for outcome in run_jobs(solve, pending, scheduler=workspace.scheduler, description="tiles"):
            if outcome.error is not None:
                raise InputError(f"{outcome.error} (in the tile at {_corner(outcome.item)})")
            store.add(str(_corner(outcome.item)), {"tile": json.dumps(outcome.value).encode()})
    merged = TiledPrediction(sample, config, arrays, list(map(facts_of, cores)), dense)
    merged.details["tiles"]["resumed"] = len(cores) - len(pending)
    merged.details["estimated_bytes"] = round(needed)
    if overview:
        merged.chosen = merged_choices([overview.chosen, merged.chosen])
        merged.changed, merged.losses = None if sample.is_prompted else 0, []
    return merged


def _solve_tile(
    sample: Sample,
    config: PredictConfig,
    stats: ImageStats | None,
    store: TileStore,
    workspace: Workspace,
    core: Window,
) -> Facts:
    outer = store.tiling.with_margin(core)
    tile, inner = predict_scene(sample, config, tile_scene(sample, outer, stats)), within(core, outer)
    tile.window = outer
    names = ["labels", "valid", *{"marginals", "entropy"} & {*workspace.outputs}]
    names += ["node_marginals"] * ("marginals" in names)
    names += ["output_labels"] * (tile.output_classes != tile.classes)
    arrays = {name: array[inner] for name in names if (array := getattr(tile, name)) is not None}
    for name in arrays.keys() & {"labels", "output_labels"}:
        arrays[name] = arrays[name].astype(np.min_scalar_type(len(tile.output_classes)))
    _, shown = index_within(preview_index(sample.shape), core)
    for name in _PREVIEW if all(map(len, shown)) else ():
        if (array := tile.image.pixels if name == "image" else getattr(tile, name)) is not None:
            arrays[f"preview-{name}"] = sampled(array[inner], shown)
    return {
        "arrays": store.put(core, arrays),
        "certificate": asdict(tile.certificate),
        **{name: getattr(tile, name) for name in ("chosen", "description", "rules", "node_names")},
        "counts": np.bincount(tile.output_labels[inner].ravel(), minlength=len(tile.output_classes)).tolist(),
        "changed": int(np.count_nonzero(changed_pixels(tile.scene, tile.labels)[inner])),
        "lost": [asdict(loss) for loss in tile.losses if _lies_in(loss, core)],
        "scores_warning": tile.warnings[UserWarning],
    }


class TiledPrediction(Prediction):
    """Tiles overlap, and leave out the terms between them, so their bounds add up to none for the whole."""

    details: dict[str, Any]

    def __init__(
        self, sample: Sample, config: PredictConfig, store: TileStore, tiles: Sequence[Facts], dense: Sample
    ) -> None:
        self.sample, self.config, self._store, self._tiles, self._dense = sample, config, store, tiles, dense
        self._parts = [Certificate(**tile["certificate"]) for tile in tiles]
        self.certificate = replace(
            Certificate.total(self._parts), upper_bound=None, energy=None, energy_lower_bound=None
        )
        self.chosen = merged_choices([tile["chosen"] for tile in tiles])
        self.description, self.node_names = tiles[0]["description"], tiles[0]["node_names"]
        self.rules = list(dict.fromkeys(rule for tile in tiles for rule in tile["rules"]))
        for name in ("labels", "marginals", "node_marginals", "entropy", "valid"):
            setattr(self, name, store.mosaic(name))
        self.output_labels = store.mosaic("output_labels") or self.labels
        self.class_counts = np.sum([tile["counts"] for tile in tiles], axis=0).tolist()
        self.changed = sum(tile["changed"] for tile in tiles) / math.prod(sample.shape)
        self.losses = largest_losses(Loss(**loss) for tile in tiles for loss in tile["lost"])
        tiling, certified = store.tiling, self.certificate.gap is not None
        outers = map(tiling.with_margin, tiling.cores())
        worst = max((part.gap or 0) / part.variables for part in self._parts)
        self.details = {
            "tiles": {
                "count": len(tiles),
                "size": tiling.sides,
                "margin": tiling.margins,
                "certified": _CERTIFIED if certified else "nothing",
                "largest_gap_a_pixel": worst if certified else None,
                "each": [
                    {
                        "corner": _corner(outer),
                        "shape": extent(outer),
                        "upper_bound": part.upper_bound,
                        "gap": part.gap,
                    }
                    for outer, part in zip(outers, self._parts, strict=True)
                ],
            }
        }

    @property
    def warnings(self) -> dict[type[Warning], str | None]:
        short = [words for part in self._parts if (words := part.shortfall(self.config.tol))]
        corner = self._dense.scores((slice(0, 1),) * len(self.sample.shape))
        return {
            ConvergenceWarning: f"in {len(short)} of {len(self._parts)} tiles, {short[0]}" if short else None,
            UserWarning: next(filter(None, (tile["scores_warning"] for tile in self._tiles)), None),
            LossWarning: describe_losses(self.losses, corner, self.config.model) or None,
        }

    @cached_property
    def preview(self) -> Preview:
        index = preview_index(self.sample.shape)
        small: dict[str, np.ndarray] = {}
        for core in self._store.tiling.cores():
            for name in _PREVIEW:
                if (path := self._store.path(core, f"preview-{name}")).exists():
                    part = np.load(path, allow_pickle=False)
                    shape = (*map(len, index), *part.shape[len(index) :])
                    small.setdefault(name, np.zeros(shape, part.dtype))[
                        np.ix_(*index_within(index, core)[0])
                    ] = part
        flat: dict[str, Any] = {name: array[(0,) * (len(index) - 2)] for name, array in small.items()}
        return Preview(Raster(as_rgb(flat.pop("image"), self.sample.image.reading)), **flat)


def _lies_in(loss: Loss, core: Window) -> bool:
    return all(part.start <= at < part.stop for at, part in zip(loss.at or (), core, strict=True))


def _corner(window: Window) -> tuple[int, ...]:
    return tuple(part.start for part in window)
