"""The panel of a tiled image, from the few pixels of each tile that it shows."""

from dataclasses import replace

import numpy as np
from PIL import Image

from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Shape, Window
from lsm_seg.data.energies import given_probabilities
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.scores import Scores
from lsm_seg.engine.scene import Scene
from lsm_seg.models import ModelConfig
from lsm_seg.runner.panel import draw_panel, shown_pixels
from lsm_seg.runner.tile_store import TileStore

OVERVIEW_ARRAYS = _IMAGE, _GIVEN, _LABELS, _MARGINALS = tuple(
    f"shown-{name}" for name in ("image", "given", "labels", "marginals")
)


def overview_part(
    scene: Scene, result: Result, shape: Shape, core: Window, outer: Window
) -> dict[str, np.ndarray]:
    """For the tile `outer` of an image of `shape`; nothing if the panel shows no pixel of its core."""
    shown = [np.ravel(along) for along in shown_pixels(shape)]
    own = [
        along[inside] - part.start
        for along, inside, part in zip(shown, _inside(shape, core), outer, strict=True)
    ]
    if not all(map(len, own)):
        return {}
    index = (*(along[0] for along in own[:-2]), *np.ix_(*own[-2:]))
    labels = result.labels[index]
    scores = replace(
        scene.scores, values=scene.scores.values[index], shape=labels.shape, confidence=1.0, valid=None
    )
    part = {_IMAGE: as_rgb(scene.image.pixels[index]), _GIVEN: given_probabilities(scores), _LABELS: labels}
    return part if result.marginals is None else part | {_MARGINALS: result.marginals[index]}


def draw_overview(store: TileStore, classes: Classes, config: ModelConfig) -> Image.Image:
    small: dict[str, np.ndarray] = {}
    for core in store.tiling.cores():
        rows, columns = _inside(store.tiling.shape, core)[-2:]
        for name in store.facts(core)["arrays"].keys() & OVERVIEW_ARRAYS:
            part = store.array(core, name)
            if name not in small:
                small[name] = np.zeros((len(rows), len(columns), *part.shape[2:]), part.dtype)
            small[name][np.ix_(rows, columns)] = part
    scene = Scene(
        Raster(small[_IMAGE]), Scores(small[_GIVEN], "probability", small[_LABELS].shape, classes, ""), []
    )
    return draw_panel(scene, config, Result(small[_LABELS], small.get(_MARGINALS)))


def _inside(shape: Shape, core: Window) -> list[np.ndarray]:
    """Along each axis, which of the panel's pixels lie in the core."""
    axes = zip(map(np.ravel, shown_pixels(shape)), core, strict=True)
    return [(part.start <= along) & (along < part.stop) for along, part in axes]
