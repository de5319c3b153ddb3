"""Models that give per-pixel class probabilities from an image alone."""

from lsm_seg._base.pretrained import locate_backbone
from lsm_seg.unaries.model import UnaryModel
from lsm_seg.unaries.model_file import KINDS, is_unary_model, load_unary_model

__all__ = ["KINDS", "UnaryModel", "is_unary_model", "load_unary_model", "locate_backbone"]
