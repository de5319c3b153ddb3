"""A model's settings, as a model file gives them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from lsm_seg._base.errors import InputError
from lsm_seg.data.raster import Tile
from lsm_seg.formats.settings_files import Settings, Version1, validated
from lsm_seg.models.label_tree import LabelTree, load_tree
from lsm_seg.models.layers import (
    Alpha,
    BlotchLayer,
    DoubtLayer,
    Layer,
    LayerCharge,
    MeanShiftLayer,
    Range,
    Sam2Layer,
)
from lsm_seg.superpixels.searches import Frame, LayerSearch

_CONTRAST_RANGES: dict[str, Range] = {"gamma": (0.05, 5, True), "theta": (1, 300, True)}


class ModelConfig(Settings):
    """Everything that turns an image and its scores into an energy; docs/models.md explains each key."""

    version: Version1 = 1
    method: str = "submodular"  # The others are baselines, which add settings of their own.
    evidence: Literal["given", "guided", "learned"] = "given"
    network: str | None = None
    roughness: Annotated[float, Field(ge=0, le=1000)] | None = None
    floor: Annotated[float, Field(ge=0, lt=1)] = 1e-4
    temperature: PositiveFloat = 1
    epsilon: NonNegativeFloat = 1
    reference_size: PositiveFloat | None = None
    alpha: Alpha = 0.8
    beta: NonNegativeFloat = 50
    layers: tuple[Layer, ...] = ()
    gamma: NonNegativeFloat = 0
    theta: NonNegativeFloat = 10
    temporal_weight: Annotated[float, Field(ge=0, le=1000)] | None = None
    tree: LabelTree | None = None
    label_cost: NonNegativeFloat = 0
    class_costs: dict[str, NonNegativeFloat] = {}

    @field_validator("layers", mode="before")
    @classmethod
    def _mean_shift_unless_named(cls, layers: Any) -> Any:
        if not isinstance(layers, list | tuple):
            return () if layers is None else layers
        return [{"kind": "mean-shift", **layer} if isinstance(layer, dict) else layer for layer in layers]

    @field_validator("tree", mode="before")
    @classmethod
    def _tree_by_name(cls, tree: Any) -> Any:
        return load_tree(tree) if isinstance(tree, str | Path) else tree

    @model_validator(mode="after")
    def _doubt_needs_evidence(self) -> "ModelConfig":
        if self.evidence == "given" and (self.doubt_layers or self.network or self.roughness is not None):
            raise ValueError(
                "network, roughness and layers of the kinds doubt and blotch need evidence: learned or guided"
            )
        if any(layer.spread for layer in self.layers if not layer.layer_count):
            raise ValueError("a layer of the kind doubt, blotch or sam2 has no spread")
        if sum(layer.kind == "sam2" for layer in self.layers) > 1:
            raise ValueError("a model has at most one layer of the kind sam2")
        if self.evidence == "given" and self.sam2 and "fusion" in self.sam2.model_fields_set:
            raise ValueError("fusion needs evidence: learned or guided")
        return self

    @property
    def names_classes(self) -> bool:
        """Whether a setting treats some class unlike the others."""
        return bool(self.tree or self.class_costs or any(layer.classes for layer in self.layers))

    @property
    def sam2(self) -> Sam2Layer | None:
        return next((layer for layer in self.layers if isinstance(layer, Sam2Layer)), None)

    @property
    def doubt_layers(self) -> list[DoubtLayer | BlotchLayer]:
        return [layer for layer in self.layers if isinstance(layer, DoubtLayer | BlotchLayer)]

    def settings(self) -> dict[str, Any]:
        """The keys that were given, as plain lists, mappings and numbers."""
        content = self.model_dump(mode="json", exclude_unset=True)
        content["layers"] = [
            {"kind": layer.kind} | given
            for layer, given in zip(self.layers, content.get("layers", ()), strict=True)
        ]
        return content

    def override(self, changes: Mapping[str, Any]) -> "ModelConfig":
        """A copy with new values for dotted keys such as "layers.0.weight". None leaves a value as it is."""
        changes = {key: value for key, value in changes.items() if value is not None}
        if not changes:
            return self
        content = self.settings()
        if (backbone := changes.pop("backbone", None)) is not None and self.sam2:
            content["layers"][self.layers.index(self.sam2)]["backbone"] = str(backbone)
        if "alpha" in changes:
            for layer in content["layers"]:
                layer.pop("alpha", None)
        for key, value in changes.items():
            *parents, last = key.split(".")
            try:
                holder: Any = content
                for part in parents:
                    holder = holder[int(part)] if isinstance(holder, list) else holder.setdefault(part, {})
                holder[last] = value
            except (IndexError, TypeError, ValueError, AttributeError) as error:
                raise InputError(f"{key}: the model has no such setting") from error
        return validated(type(self), content)

    def searches(
        self, shape: Sequence[int], spacing: Sequence[float] | None = None, tile: Tile | None = None
    ) -> list[LayerSearch]:
        """How to find each layer for an image of `shape` (without its channel axis)."""
        frame = Frame.of(shape, spacing, self.reference_size, tile)
        found: list[LayerSearch] = []
        for layer in self.layers:
            found += layer.searches(frame, len(found))
        return found

    @property
    def charges(self) -> list[LayerCharge]:
        """What each of the layers that `searches` finds will charge."""
        return [layer for layer in self.layers for _ in range(layer.layer_count)]

    def with_given_layers(self, count: int) -> "ModelConfig":
        """For `count` layers of the user's. Unless they are as many as its own, all charge as its first."""
        if count == len(self.charges):
            return self
        return self.model_copy(update={"layers": (self.first_charge,) * count})

    @property
    def first_charge(self) -> LayerCharge:
        first = self.layers[0] if self.layers else LayerCharge()
        return MeanShiftLayer(weight=first.weight, function=first.function, alpha=first.alpha)

    def tunable(self) -> dict[str, Range]:
        """The continuous parameters that act in this model, with (low, high, logarithmic) search ranges.

        ε is not one: scaling it equals scaling the temperature and the weights.
        """
        ranges: dict[str, Range] = {"temperature": (0.4, 4, True)}
        if self.gamma > 0:
            ranges |= _CONTRAST_RANGES if self.evidence == "given" else {"gamma": (0.02, 1, True)}
        if any(layer.function == "power" and layer.alpha is None for layer in self.layers):
            ranges["alpha"] = (0.5, 0.95, False)
        if self.layers:
            # A power charges a pixel far less than the other functions do.
            ranges["beta"] = (0.5, 100, True) if self.layers[0].function == "power" else (0.1, 1.5, True)
        for index, layer in enumerate(self.layers):
            given = {key: limits for key, limits in layer.tunable.items() if getattr(layer, key)}
            if self.evidence == "given":
                given.pop("fusion", None)
            ranges |= {f"layers.{index}.{key}": limits for key, limits in given.items()}
            if layer.spread > 0:
                ranges[f"layers.{index}.spread"] = (0.005, 0.3, True)
        # β is already the first layer's weight.
        ranges.pop("layers.0.weight", None)
        return ranges
