"""An image that does not fit in memory, solved tile by tile."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg import __version__
from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import at_most_workers, run_jobs
from lsm_seg._base.messages import byte_size
from lsm_seg.data.decoded import Window
from lsm_seg.data.windows import extent, within
from lsm_seg.engine.changes import Loss, changed_pixels, find_losses, loss_record
from lsm_seg.engine.inputs import Inputs
from lsm_seg.engine.large.judgement import judged_as_whole
from lsm_seg.engine.large.scene import LargeScene
from lsm_seg.engine.large.tiling import Tiling, plan_tiling, reach_of
from lsm_seg.engine.prepare import timed
from lsm_seg.engine.run import run
from lsm_seg.models import ModelConfig
from lsm_seg.runner.destination import Content
from lsm_seg.runner.ground import Ground
from lsm_seg.runner.memory import PROCESS_BYTES, Cost, TooLargeError, Work
from lsm_seg.runner.outputs import array_files, result_arrays, written_classes, written_labels
from lsm_seg.runner.overview import OVERVIEW_ARRAYS, draw_overview, overview_part
from lsm_seg.runner.records import Record
from lsm_seg.runner.result_records import class_counts, class_table, result_record
from lsm_seg.runner.tile_store import TileStore

_CERTIFIED = (
    "each tile's own problem, with its margin; the gap is the sum of theirs. Nothing bounds the whole image"
)


@dataclass(frozen=True)
class Tiled:
    config: ModelConfig
    inputs: Inputs
    solving: Mapping[str, Any]
    outputs: tuple[str, ...]
    min_confidence: float | None

    def solve(
        self, image: Path, folder: Path, key: str, limit: float, scheduler: str | None
    ) -> tuple[dict[str, Content], Record]:
        """The files, which read from `folder`, and the record. Tiles there for this `key` are kept."""
        work, seconds = Work(self.inputs, [self.config], self.solving), dict[str, float]()
        _tiling_within(limit, work.cost(image))
        with timed(seconds, "survey"):
            large = LargeScene.open(image, self.inputs, folder, limit - PROCESS_BYTES)
            classes = written_classes(large.classes, self.min_confidence)
            cost, spacing = work.cost(image, len(large.classes)), large.image.spacing
            large, config = judged_as_whole(large, self.config, _tiling_within(limit, cost, spacing))
        tiling = _tiling_within(limit, cost, spacing, reach_of(config, large.layers is not None))
        store = TileStore.within(folder, tiling, [key, __version__, list(self.outputs)])
        cores, needed = list(tiling.cores()), cost.of(tiling.largest)
        pending = [core for core in cores if not store.has(core)]
        solve_tile = partial(replace(self, config=config)._solve_tile, large, store)
        # This process solves the first tile, and may not give that memory back.
        with timed(seconds, "inference"), at_most_workers(int(min(limit / needed - 1, len(cores)))):
            for outcome in run_jobs(solve_tile, pending, scheduler=scheduler, description="tiles"):
                if outcome.error is not None:
                    raise InputError(f"{outcome.error} (in the tile at {_corner(outcome.item)})")

        tiles = [store.facts(core) for core in cores]
        names = {name for tile in tiles for name in tile["arrays"]} - {*OVERVIEW_ARRAYS}
        arrays = {name: store.pieced(name) for name in names}
        ground = replace(Ground.of(image, self.inputs.unary, arrays.pop("valid", None)), tiff=True)
        files = array_files(arrays, large.classes, ground, self.min_confidence)
        if "panel" in self.outputs:
            files["panel.png"] = draw_overview(store, large.classes, config)
        record = _merged([tile["record"] for tile in tiles], tiling)
        record["tiles"]["resumed"] = len(cores) - len(pending)
        losses = [Loss(**loss) for tile in tiles for loss in tile["lost"]]
        return files, record | {
            "classes": class_table(np.sum([tile["counts"] for tile in tiles], axis=0).tolist(), classes),
            "changed": sum(tile["changed"] for tile in tiles) / math.prod(tiling.shape),
            **loss_record(losses, large.scores((slice(0, 1),) * len(tiling.shape)), config),
            "seconds": seconds,
            "estimated_bytes": round(needed),
        }

    def _solve_tile(self, large: LargeScene, store: TileStore, core: Window) -> None:
        outer = store.tiling.with_margin(core)
        scene, inner = large.window(outer), within(core, outer)
        result = run(scene, self.config, **self.solving)
        classes = written_classes(scene.classes, self.min_confidence)
        wanted = result_arrays(result, self.outputs, self.min_confidence)
        arrays = {name: array[inner] for name, array in wanted.items()}
        if "labels" in arrays:
            arrays["labels"] = arrays["labels"].astype(np.min_scalar_type(len(classes)))
        if scene.image.valid is not None:
            arrays["valid"] = scene.image.valid[inner]
        if "panel" in self.outputs:
            arrays |= overview_part(scene, result, large.shape, core, outer)
        facts = {
            "record": result_record(scene, result, self.solving["tol"]),
            "counts": class_counts(written_labels(result, self.min_confidence)[inner], classes),
            "changed": int(np.count_nonzero(changed_pixels(scene, result.labels)[inner])),
            "lost": [asdict(loss) for loss in find_losses(scene, result.labels) if _lies_in(loss, core)],
        }
        store.put(core, arrays, facts)


def _tiling_within(
    limit: float, cost: Cost, spacing: Sequence[float] | None = None, reach: float = 0
) -> Tiling:
    tiling = plan_tiling(cost.shape, spacing, reach, lambda shape: cost.of(shape) <= limit)
    if tiling is None:
        raise TooLargeError(f"not even a tile fits in the limit of {byte_size(limit)}; raise --max-memory")
    return tiling


def _lies_in(loss: Loss, core: Window) -> bool:
    return all(part.start <= at < part.stop for at, part in zip(loss.at or (), core, strict=True))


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
        "certified": _CERTIFIED if certified else "nothing",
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
