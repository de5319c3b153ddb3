"""Recipes, their presets, and the terms that they stand for."""

from lsm_seg.models.files import DEFAULT_MODEL, dump_recipe, preset_names, preset_text
from lsm_seg.models.recipe import Recipe

__all__ = ["DEFAULT_MODEL", "Recipe", "dump_recipe", "preset_names", "preset_text"]
