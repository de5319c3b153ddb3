"""What a model file may say of a baseline, and whether that baseline can run."""

from importlib.util import find_spec
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from lsm_seg._base.errors import InputError
from lsm_seg.formats.settings_files import Settings
from lsm_seg.models import ModelConfig
from lsm_seg.models.layers import Range


class DenseCrfSettings(Settings):
    """Kernel widths in pixels and RGB levels, and their Potts weights."""

    gaussian_spatial: PositiveFloat = 3
    gaussian_weight: NonNegativeFloat = 3
    bilateral_spatial: PositiveFloat = 80
    bilateral_colour: PositiveFloat = 13
    bilateral_weight: NonNegativeFloat = 10
    iterations: PositiveInt = 10


_DENSE_CRF_RANGES: dict[str, Range] = {
    "dense_crf.gaussian_spatial": (0.5, 8, True),
    "dense_crf.gaussian_weight": (0.1, 10, True),
    "dense_crf.bilateral_spatial": (5, 120, True),
    "dense_crf.bilateral_colour": (2, 40, True),
    "dense_crf.bilateral_weight": (0.5, 30, True),
}


class Baseline(ModelConfig):
    """A model that names another method, with the settings that only those have."""

    method: Literal["submodular", "bp", "mean-field", "dense-crf", "robust-pn"] = "submodular"
    truncation: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    dense_crf: DenseCrfSettings = DenseCrfSettings()

    def tunable(self) -> dict[str, Range]:
        ranges = super().tunable()
        return (
            {"temperature": ranges["temperature"], **_DENSE_CRF_RANGES}
            if self.method == "dense-crf"
            else ranges
        )


# The module that a method imports, and the package that brings it.
_EXTRAS = {"dense-crf": ("pydensecrf", "pydensecrf2"), "robust-pn": ("maxflow", "PyMaxflow")}


class MissingExtraError(InputError):
    """A baseline's package is not installed."""


def check_baseline(config: ModelConfig) -> None:
    """Refuse a baseline whose extra is missing, or which is given a term that it would leave out."""
    method = config.method
    if method == "submodular":
        return
    if method in _EXTRAS and not find_spec(_EXTRAS[method][0]):
        raise MissingExtraError(f"{method} needs the {method} extra: pip install {_EXTRAS[method][1]}")
    shaped = any(layer.function != "power" or layer.spread or layer.classes for layer in config.layers)
    for term, unsupported in {
        "a label tree": config.tree is not None,
        "label costs": config.label_cost or config.class_costs,
        "layers": config.layers and method != "robust-pn",
        "a layer's function, spread or classes": shaped,
        "gamma": config.gamma and method == "dense-crf",
        "epsilon 0": config.epsilon == 0 and method != "robust-pn",
    }.items():
        if unsupported:
            raise InputError(f"the method {method} cannot use {term}")
