"""Models, their presets, and the terms that they stand for."""

from lsm_seg.models.config import ModelConfig
from lsm_seg.models.files import DEFAULT_MODEL, dump_model, preset_names, preset_text

__all__ = ["DEFAULT_MODEL", "ModelConfig", "dump_model", "preset_names", "preset_text"]
