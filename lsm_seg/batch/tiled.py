"""An image that does not fit in memory, solved tile by tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lsm_seg import __version__
from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import at_most_workers, run_jobs
from lsm_seg.arrays.decoded import Window
from lsm_seg.arrays.windows import extent, within
from lsm_seg.batch.memory import PROCESS_BYTES, Cost, Work
from lsm_seg.batch.outputs import written_classes
from lsm_seg.batch.overview import OVERVIEW_ARRAYS, draw_overview, overview_part
from lsm_seg.batch.records import Record
from lsm_seg.batch.solution import Request, Solution
from lsm_seg.batch.tile_store import TileStore
from lsm_seg.pipeline.inputs import Inputs
from lsm_seg.pipeline.large.judgement import judged_as_whole
from lsm_seg.pipeline.large.scene import LargeScene
from lsm_seg.pipeline.large.tiling import Tiling, plan_tiling, reach_of
from lsm_seg.pipeline.prepare import timed
from lsm_seg.pipeline.run import run

CERTIFIED = (
    "each tile's own problem, with its margin; the gap is the sum of theirs. Nothing bounds the whole image"
)


def tiling_within(
    limit: float, cost: Cost, spacing: Sequence[float] | None = None, reach: float = 0
) -> Tiling:
    """Raises if not even the smallest tile fits."""
    tiling = plan_tiling(cost.shape, spacing, reach, lambda shape: cost.of(shape) <= limit)
    if tiling is None:
        raise cost.too_large(limit, "not even tiles would fit. Raise --max-memory")
    return tiling


@dataclass(frozen=True)
class Tiled:
    """`alone` says that no other image is being worked on, so that tiles may take its processes."""

    request: Request
    inputs: Inputs
    limit: float
    scheduler: str | None = None
    alone: bool = False

    def solve(self, image: Path, folder: Path, key: str) -> Solution:
        """Tiles in `folder` that were made for this `key` are not solved again. The arrays lie there."""
        request = self.request
        seconds: dict[str, float] = {}
        with timed(seconds, "survey"):
            large = LargeScene.open(image, self.inputs, folder, self.limit - PROCESS_BYTES)
            written_classes(large.classes, request.min_confidence)  # Its refusal should come before the work.
            cost = Work(self.inputs, [request.recipe], request.solving).cost(image, len(large.classes))
            spacing = large.image.spacing
            large, recipe = judged_as_whole(large, request.recipe, tiling_within(self.limit, cost, spacing))
        tiling = tiling_within(self.limit, cost, spacing, reach_of(recipe, large.layers is not None))
        store = TileStore.within(folder, tiling, [key, __version__, list(request.outputs)])
        cores, needed = list(tiling.cores()), cost.of(tiling.largest)
        pending = [core for core in cores if not store.has(core)]
        work = _TileWork(large, replace(request, recipe=recipe), store)
        # This process solves the first tile, and may not give that memory back.
        workers = max(1, int(min(self.limit / needed - 1, len(cores)))) if self.alone else 1
        with timed(seconds, "inference"), at_most_workers(workers):
            for outcome in run_jobs(work, pending, scheduler=self.scheduler, description="tiles"):
                if outcome.error is not None:
                    raise InputError(f"{outcome.error} (in the tile at {_corner(outcome.item)})")

        tiles = [store.facts(core) for core in cores]
        names = {name for tile in tiles for name in tile["arrays"]} - {*OVERVIEW_ARRAYS}
        facts = _merged([tile["facts"] for tile in tiles], tiling) | {"estimated_bytes": round(needed)}
        facts["tiles"]["resumed"] = len(cores) - len(pending)
        return Solution(
            {name: store.pieced(name) for name in names},
            large.classes,
            np.sum([tile["counts"] for tile in tiles], axis=0).tolist(),
            facts,
            draw_overview(store, large.classes, recipe) if "panel" in request.outputs else None,
            seconds,
        )


@dataclass(frozen=True)
class _TileWork:
    large: LargeScene
    request: Request
    store: TileStore

    def __call__(self, core: Window) -> None:
        outer = self.store.tiling.with_margin(core)
        scene = self.large.window(outer)
        result = run(scene, self.request.recipe, **self.request.solving)
        solution = self.request.solution(scene, result, within(core, outer))
        arrays = {name: np.asarray(array) for name, array in solution.arrays.items()}
        if "labels" in arrays:
            arrays["labels"] = arrays["labels"].astype(np.min_scalar_type(len(solution.counts)))
        if "panel" in self.request.outputs:
            arrays |= overview_part(scene, result, self.large.shape, core, outer)
        self.store.put(core, arrays, {"facts": solution.facts, "counts": solution.counts})


def _merged(tiles: Sequence[Record], tiling: Tiling) -> Record:
    """Tiles overlap, and leave out the terms between them, so their bounds add up to none for the whole."""
    short = [tile for tile in tiles if tile["converged"] is False]
    merged, certified = dict(short[0] if short else tiles[0]), tiles[0]["gap"] is not None
    merged |= dict.fromkeys(("upper_bound", "energy", "energy_lower_bound"))
    merged |= {
        "shape": tiling.shape,
        "rules": list(dict.fromkeys(rule for tile in tiles for rule in tile["rules"])),
        "gap": sum(tile["gap"] for tile in tiles) if certified else None,
        "iterations": max(tile["iterations"] for tile in tiles),
        "warning": f"in {len(short)} of {len(tiles)} tiles, {short[0]['warning']}" if short else None,
    }
    for tile in tiles:
        merged["chosen"] = tile["chosen"] | merged["chosen"]
    merged["chosen"].pop("doubtful_pixels", None)
    outers = [tiling.with_margin(core) for core in tiling.cores()]
    merged["tiles"] = {
        "count": len(tiles),
        "size": tiling.sides,
        "margin": tiling.margins,
        "certified": CERTIFIED if certified else "nothing",
        "largest_gap_a_pixel": max(tile["gap"] / math.prod(tile["shape"]) for tile in tiles)
        if certified
        else None,
        "each": [
            {
                "corner": _corner(outer),
                "shape": extent(outer),
                "upper_bound": tile["upper_bound"],
                "gap": tile["gap"],
            }
            for outer, tile in zip(outers, tiles, strict=True)
        ],
    }
    return merged


def _corner(window: Window) -> tuple[int, ...]:
    return tuple(part.start for part in window)
