"""The tile splitter: a sample that does not fit in memory is solved in overlapping tiles."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg._base.jobs import at_most_workers, run_jobs
from lsm_seg._base.store import ResultStore
from lsm_seg.data.rules import Rule
from lsm_seg.data.windows import Window, corner_of, extent, within
from lsm_seg.engine.config import Workspace
from lsm_seg.engine.infer.pipeline import Pipeline
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.changes import Doubt, Loss, largest_losses
from lsm_seg.engine.result.prediction import Certificate, Prediction
from lsm_seg.engine.split.tiling import TileStore, tiling_within

_CERTIFIED = (
    "each tile's own problem, with its margin; the gap is the sum of theirs. Nothing bounds the whole image"
)
Facts = dict[str, Any]


def predict_tiles(sample: Sample, pipeline: Pipeline, workspace: Workspace) -> Prediction:
    """Tiles that the workspace holds for this sample are not solved again."""
    pipeline = replace(pipeline, config=replace(pipeline.config, callback=None))
    plan = partial(tiling_within, workspace.limit, sample.extent, pipeline.peak_bytes, sample.image.spacing)
    sample = pipeline.for_tiles(sample, list(plan().cores()))
    tiling = plan(pipeline.reach(sample))
    arrays = TileStore.within(workspace.folder(), tiling, [workspace.key, sorted(workspace.outputs)])
    store, cores = ResultStore(arrays.folder), {str(corner_of(core)): core for core in tiling.cores()}

    def facts_of(name: str) -> Facts:
        return json.loads(store.get([name], "tile")[0])

    pending = [
        core
        for name, core in cores.items()
        if not (store.done(name) and arrays.has(core, facts_of(name)["arrays"]))
    ]
    needed = pipeline.peak_bytes(sample.extent._replace(shape=tiling.largest))
    solve = partial(_solve_tile, sample, pipeline, arrays, workspace.outputs)
    # This process solves the first tile, and may not give that memory back. It alone has a sample in memory.
    with at_most_workers(1 if sample.in_memory else int(min(workspace.limit / needed - 1, len(cores)))):
        for outcome in run_jobs(solve, pending, scheduler=workspace.scheduler, description="tiles"):
            if outcome.error is not None:
                raise InputError(f"{outcome.error} (in the tile at {corner_of(outcome.item)})")
            store.add(str(corner_of(outcome.item)), {"tile": json.dumps(outcome.value).encode()})
    merged = _merged(sample, pipeline, arrays, list(map(facts_of, cores)))
    merged.details["tiles"]["resumed"] = len(cores) - len(pending)
    return replace(merged, details={**merged.details, "estimated_bytes": round(needed)})


def _solve_tile(
    sample: Sample, pipeline: Pipeline, store: TileStore, outputs: Collection[str], core: Window
) -> Facts:
    outer = store.tiling.with_margin(core)
    tile, inner = pipeline.predict(sample.tile(outer)), within(core, outer)
    labelled = ["labels", "given", *["output_labels"] * (tile.output_classes != tile.classes)]
    arrays = {
        name: getattr(tile, name).astype(np.min_scalar_type(-len(tile.classes) - 1)) for name in labelled
    }
    arrays |= {name: getattr(tile, name) for name in ("valid", *{"marginals", "entropy"} & {*outputs})}
    if "marginals" in outputs:
        arrays |= {f"node-{number}": each for number, each in enumerate(tile.node_marginals.values())}
    return {
        "arrays": store.put(
            core, {name: array[inner] for name, array in arrays.items() if array is not None}
        ),
        "certificate": asdict(tile.certificate),
        "chosen": tile.chosen,
        "description": tile.description,
        "rules": [rule.name for rule in tile.rules],
        "nodes": list(tile.node_marginals),
        "counts": np.bincount(tile.output_labels[inner].ravel(), minlength=len(tile.output_classes)).tolist(),
        "doubt": tile.doubt_in(inner),
        "lost": [asdict(loss) for loss in tile.losses if _lies_in(loss, core)],
    }


def _merged(sample: Sample, pipeline: Pipeline, store: TileStore, tiles: Sequence[Facts]) -> Prediction:
    """Tiles overlap, and leave out the terms between them, so their bounds add up to none for the whole."""
    tiling, parts = store.tiling, [Certificate(**tile["certificate"]) for tile in tiles]
    labels, certified = store.mosaic("labels"), parts[0].gap is not None
    each = [
        {"corner": corner_of(outer), "shape": extent(outer), "upper_bound": part.upper_bound, "gap": part.gap}
        for outer, part in zip(map(tiling.with_margin, tiling.cores()), parts, strict=True)
    ]
    told = {
        "count": len(tiles),
        "size": tiling.sides,
        "margin": tiling.margins,
        "certified": _CERTIFIED if certified else "nothing",
        "largest_gap_a_pixel": max((part.gap or 0) / part.variables for part in parts) if certified else None,
        "each": each,
    }
    known = {
        **{name: store.mosaic(name) for name in ("given", "entropy", "valid")},
        "output_labels": store.mosaic("output_labels") or labels,
        "class_counts": np.sum([tile["counts"] for tile in tiles], axis=0).tolist(),
        "doubts": [Doubt.total(tile["doubt"] for tile in tiles)],
        "losses": largest_losses(Loss(**loss) for tile in tiles for loss in tile["lost"]),
    }
    return Prediction(
        sample,
        pipeline.config,
        [replace(part, upper_bound=None, energy=None, energy_lower_bound=None) for part in parts],
        [tile["chosen"] for tile in tiles],
        tiles[0]["description"],
        list(dict.fromkeys(Rule[name] for tile in tiles for name in tile["rules"])),
        labels,
        store.mosaic("marginals"),
        {name: store.mosaic(f"node-{number}") for number, name in enumerate(tiles[0]["nodes"])},
        known=known,
        details={"tiles": told},
    )


def _lies_in(loss: Loss, core: Window) -> bool:
    return all(part.start <= at < part.stop for at, part in zip(loss.at or (), core, strict=True))
