"""A validated recipe, an image and its scores become terms."""

from lsm_seg.models.assembly import potts_weights, solve_model
from lsm_seg.models.files import DEFAULT_MODEL, dump_recipe, load_recipe, preset_names, preset_text
from lsm_seg.models.recipe import Recipe

__all__ = [
    "DEFAULT_MODEL",
    "Recipe",
    "dump_recipe",
    "load_recipe",
    "potts_weights",
    "preset_names",
    "preset_text",
    "solve_model",
]
