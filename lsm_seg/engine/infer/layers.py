"""A model's layers of regions, through the stage cache."""

from typing import Any

import numpy as np

from lsm_seg._base.cache import StageCache, content_key
from lsm_seg.data.raster import Raster
from lsm_seg.models import ModelConfig
from lsm_seg.superpixels import searches


def find_layers(image: Raster, config: ModelConfig, cache: StageCache) -> list[np.ndarray]:
    """The model's layers. Each is cached by what decides its regions, so models and weights share them."""
    wanted = config.searches(image.shape, image.spacing, image.tile)
    costly = [search for search in wanted if not search.cheap and cache.folder]
    image_key = content_key(image.pixels) if costly else None
    keys = {search: [image_key, vars(search)] for search in costly}
    layers: dict[Any, Any] = {search: cache.get("layers", key) for search, key in keys.items()}
    missing = [search for search in wanted if layers.get(search) is None]
    found = searches.find_layers(image.pixels, missing) if missing else []
    for search, layer in zip(missing, found, strict=True):
        layers[search] = layer
        if search in keys:
            cache.put("layers", keys[search], layer)
    return [layers[search] for search in wanted]
