"""The layers of a model file: how their regions are found, and what a region charges."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
)

from lsm_seg._base.pretrained import locate_backbone
from lsm_seg.formats.settings_files import Settings
from lsm_seg.sam2.weights import DEFAULT_BACKBONE
from lsm_seg.superpixels import searches

Alpha = Annotated[float, Field(gt=0, le=1)]
Range = tuple[float, float, bool]
FUNCTION_NAMES = ("power", "pairs", "minority")


def _concave_function(function: Any) -> str | tuple[float, ...]:
    """A name, or values at evenly spaced fractions of a region from none to all."""
    if function in FUNCTION_NAMES:
        return str(function)
    if not isinstance(function, list | tuple) or len(function) < 2:
        raise ValueError(f"should be {', '.join(FUNCTION_NAMES)} or a list of values, not {function}")
    values = TypeAdapter(tuple[Annotated[float, Field(allow_inf_nan=False)], ...]).validate_python(function)
    gains = [after - before for before, after in pairwise(values)]
    if values[0] != 0:
        raise ValueError("the first value, for no pixels, must be 0")
    if any(after > before + 1e-9 for before, after in pairwise(gains)):
        raise ValueError("the function is not concave: each step must rise by no more than the one before")
    return values


Function = Annotated[Any, PlainValidator(_concave_function)]


class ClassCharge(Settings):
    """How one class departs from its layer: a factor on the weight, or a function of its own."""

    weight: NonNegativeFloat = 1
    function: Function | None = None


class LayerCharge(Settings):
    """What each region of a layer charges: β × weight × function of the count, for every class."""

    weight: NonNegativeFloat = 1
    function: Function = "power"
    alpha: Alpha | None = None
    spread: NonNegativeFloat = 0
    classes: dict[str, ClassCharge] = {}

    tunable: ClassVar[dict[str, Range]] = {"weight": (0.05, 5, True)}

    def searches(self, frame: searches.Frame, first_index: int) -> list[searches.LayerSearch]:
        """None for a layer that depends on the input too."""
        return []

    @property
    def layer_count(self) -> int:
        return 1


class MeanShiftLayer(LayerCharge):
    kind: Literal["mean-shift"] = "mean-shift"
    spatial: PositiveFloat = 7
    colour: PositiveFloat = 4
    min_size: PositiveInt = 500

    def searches(self, frame: searches.Frame, first_index: int) -> list[searches.LayerSearch]:
        return [searches.MeanShiftSearch(frame.scale, self.spatial, self.colour, self.min_size)]


class SlicLayer(LayerCharge):
    kind: Literal["slic"] = "slic"
    regions: PositiveInt = 100
    compactness: PositiveFloat = 10

    def searches(self, frame: searches.Frame, first_index: int) -> list[searches.LayerSearch]:
        regions = max(round(self.regions * frame.fraction), 1)
        return [searches.SlicSearch(frame.scale, regions, self.compactness, frame.spacing)]


class FelzenszwalbLayer(LayerCharge):
    kind: Literal["felzenszwalb"] = "felzenszwalb"
    coarseness: PositiveFloat = 100
    smoothing: NonNegativeFloat = 0.5
    min_size: PositiveInt = 100

    def searches(self, frame: searches.Frame, first_index: int) -> list[searches.LayerSearch]:
        return [searches.FelzenszwalbSearch(frame.scale, self.coarseness, self.smoothing, self.min_size)]


class BilateralLayer(LayerCharge):
    kind: Literal["bilateral"] = "bilateral"
    spatial: PositiveFloat = 64
    colour: PositiveFloat = 12
    lightness: PositiveFloat | None = None
    smoothing: NonNegativeFloat = 0
    count: Annotated[int, Field(ge=1, le=64)] = 1

    tunable: ClassVar[dict[str, Range]] = {
        **LayerCharge.tunable,
        "spatial": (32, 320, True),
        "colour": (3, 24, True),
        "lightness": (5, 40, True),
        "smoothing": (0.5, 4, True),
    }

    def searches(self, frame: searches.Frame, first_index: int) -> list[searches.LayerSearch]:
        sides, blur = (
            tuple(length * frame.scale / step for step in frame.spacing)
            for length in (self.spatial, self.smoothing)
        )
        return [
            searches.BilateralSearch(
                sides, self.colour, self.lightness or self.colour, blur, first_index + copy, frame.origin
            )
            for copy in range(self.count)
        ]

    @property
    def layer_count(self) -> int:
        return self.count


class DoubtLayer(LayerCharge):
    """Bilateral boxes among the doubtful pixels. Its lengths are in units of the input's roughness."""

    kind: Literal["doubt"] = "doubt"
    spatial: PositiveFloat = 60
    colour: PositiveFloat = 3.5
    lightness: PositiveFloat = 9
    smoothing: NonNegativeFloat = 0.7
    count: Annotated[int, Field(ge=1, le=64)] = 1

    tunable: ClassVar[dict[str, Range]] = {
        **LayerCharge.tunable,
        "spatial": (5, 200, True),
        "colour": (2, 16, True),
        "lightness": (4, 30, True),
    }

    @property
    def layer_count(self) -> int:
        return 0


class BlotchLayer(LayerCharge):
    """Mean-shift regions among the doubtful pixels of overconfident scores. `spatial` is as in DoubtLayer."""

    kind: Literal["blotch"] = "blotch"
    spatial: PositiveFloat = 1.5
    colour: PositiveFloat = 4

    @property
    def layer_count(self) -> int:
        return 0


class Sam2Layer(LayerCharge):
    """SAM 2's mask proposals around the input's objects. `fusion` caps their weight in the unary energy."""

    kind: Literal["sam2"] = "sam2"
    function: Function = "pairs"
    backbone: Annotated[str, Field(min_length=1), AfterValidator(locate_backbone)] = DEFAULT_BACKBONE
    fusion: Annotated[float, Field(ge=0, le=1)] = 1

    tunable: ClassVar[dict[str, Range]] = {**LayerCharge.tunable, "fusion": (0.2, 1, False)}

    @property
    def layer_count(self) -> int:
        return 0


Layer = Annotated[
    MeanShiftLayer | BilateralLayer | SlicLayer | FelzenszwalbLayer | DoubtLayer | BlotchLayer | Sam2Layer,
    Field(discriminator="kind"),
]
