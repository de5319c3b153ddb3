"""What `predict` returns. Writers, metrics and the review take nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lsm_seg._base.errors import ConvergenceWarning, LossWarning
from lsm_seg.core.solvers.result import Result, StopReason, shortfall
from lsm_seg.data.classes import Classes, unsure_marked, with_unsure
from lsm_seg.data.decoded import Window
from lsm_seg.data.interpret.confidence import plain_description
from lsm_seg.data.interpret.instances import independence_warning
from lsm_seg.data.raster import Raster
from lsm_seg.data.resampling import nearest_cells
from lsm_seg.data.windows import Large
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.read.scene import Scene
from lsm_seg.engine.result.changes import Loss, changed_pixels, describe_losses, find_losses, given_labels

if TYPE_CHECKING:
    from lsm_seg.engine.result.instances import Instances

_PREVIEW_SIDE = 320


@dataclass(frozen=True)
class Certificate:
    """The fields of a Result by these names, for a problem of so many `variables`."""

    variables: int
    upper_bound: float | None
    gap: float | None
    converged: bool | None
    iterations: int
    energy: float | None
    energy_lower_bound: float | None
    stop_reason: StopReason
    solver: str

    @classmethod
    def of(cls, result: Result) -> "Certificate":
        values = (getattr(result, each.name) for each in fields(cls)[1:])
        return cls(
            result.labels.size, *(each.item() if isinstance(each, np.generic) else each for each in values)
        )

    @classmethod
    def total(cls, parts: Sequence["Certificate"]) -> "Certificate":
        """Of independent problems, whose bounds, gaps and energies add up."""

        def added(name: str) -> float | None:
            values = [getattr(part, name) for part in parts]
            return None if None in values else float(sum(values))

        states = {part.converged for part in parts}
        return cls(
            sum(part.variables for part in parts),
            added("upper_bound"),
            added("gap"),
            None if None in states else False not in states,
            max((part.iterations for part in parts), default=0),
            added("energy"),
            added("energy_lower_bound"),
            min({part.stop_reason for part in parts} - {"tolerance"}, default="tolerance"),
            " and ".join(sorted({name for part in parts for name in part.solver.split(" and ")})),
        )

    def on(self, labels: np.ndarray, marginals: Any = None, **more: Any) -> Result:
        own = {name: value for name, value in vars(self).items() if name != "variables"}
        return Result(labels, marginals, **own, **more)

    def shortfall(self, tol: float) -> str | None:
        """What to tell a user if it did not converge."""
        return (
            shortfall(self.on(np.broadcast_to(0, self.variables)), tol) if self.converged is False else None
        )


@dataclass(frozen=True, eq=False)
class Preview:
    """A prediction's arrays by these names, for the pixels of `preview_index`."""

    image: Raster
    given: np.ndarray
    labels: np.ndarray
    marginals: np.ndarray | None = None
    entropy: np.ndarray | None = None
    layers: Sequence[np.ndarray] = ()


def preview_index(shape: tuple[int, ...]) -> list[np.ndarray]:
    """Along each axis, the pixels that a picture of the result shows. Of a volume it is the middle slice."""
    scale = _PREVIEW_SIDE / max(shape[-2:])
    cells = nearest_cells(shape[-2:], tuple(max(1, round(size * scale)) for size in shape[-2:]))
    return [*(np.array([size // 2]) for size in shape[:-2]), *map(np.ravel, cells)]


class Prediction:
    """Each splitter merges its crops into one. Arrays are made when first asked for, and may be on disk.

    Attributes:
        labels: each pixel's position in `classes`. Of instances, the smaller lies on top.
        output_labels: positions in `output_classes`, which adds the unsure and the unknown pixels.
        marginals: (*shape, L), or None for a baseline that has none.
        given: the input's likeliest class, or VOID where it favours none.
        valid: which pixels hold data, or None for all.
        changed: the fraction of the pixels whose label is not the given one; None for prompts.
        chosen: what the model estimated from the input, and which networks ran.
        description, rules: what the input was taken for, in words, and the rules that read it.
        details: further keys of the record.
    """

    sample: Sample
    config: PredictConfig
    certificate: Certificate
    chosen: Mapping[str, Any]
    description: str
    rules: list[str]
    instances: "Instances | None" = None
    node_names: Sequence[str] = ()
    details: Mapping[str, Any] = {}
    # Subclasses give these as attributes or as properties.
    labels: Any
    output_labels: Any
    marginals: Any
    node_marginals: Any
    entropy: Any
    given: Any
    valid: Any
    changed: Any
    losses: Any
    class_counts: Any
    preview: Any
    warnings: Any

    @property
    def classes(self) -> Classes:
        return self.sample.classes

    @property
    def label_count(self) -> int:
        """Among how many labels a pixel's entropy is taken."""
        return len(self.classes) if self.instances is None else 2

    @property
    def output_classes(self) -> Classes:
        if self.config.min_confidence is not None:
            return with_unsure(self.classes)
        return self.classes if self.sample.unknown is None else with_unsure(self.classes, "unknown")

    @property
    def unknown(self) -> np.ndarray | None:
        """`Sample.unknown`, unless a `min_confidence` of 0 asks for a class at every pixel."""
        return None if self.config.min_confidence == 0 else self.sample.unknown

    def as_result(self) -> Result:
        """With the input's own values for labels."""
        raise NotImplementedError


def merged_choices(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What the crops agree on, and all the methods and networks that any of them ran."""
    merged: dict[str, Any] = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        values = list(dict.fromkeys(part[name] for part in parts if name in part))
        if isinstance(values[0], str):
            merged[name] = " and ".join(sorted({each for value in values for each in value.split(" and ")}))
        elif name == "doubtful_pixels":
            merged[name] = sum(part.get(name, 0) for part in parts)
        else:
            merged[name] = round(float(np.median([part[name] for part in parts if name in part])), 2)
    return merged


class WholePrediction(Prediction):
    """Of one crop, which was solved as one problem."""

    window: Window | None = None  # Where it lies in the sample, if it is not all of it.

    def __init__(self, sample: Sample, config: PredictConfig, scene: Scene, result: Result) -> None:
        self.sample, self.config, self.scene, self.result = sample, config, scene, result
        self.certificate, self.chosen = Certificate.of(result), result.chosen
        self.labels, self.valid, self.node_names = (
            result.labels,
            scene.image.valid,
            list(result.node_marginals),
        )
        self.description = plain_description(scene.scores) if result.chosen else scene.scores.description
        self.rules = scene.rules

    @property
    def marginals(self) -> np.ndarray | None:
        marginals = self.result.marginals
        return marginals if marginals is None else marginals.astype(np.float32, copy=False)

    @property
    def node_marginals(self) -> Large | None:
        nodes = list(self.result.node_marginals.values())
        return np.stack(nodes, axis=-1, dtype=np.float32) if nodes else None

    @property
    def entropy(self) -> np.ndarray | None:
        return self.result.entropy

    @property
    def given(self) -> np.ndarray:
        return given_labels(self.scene)

    @cached_property
    def output_labels(self) -> np.ndarray:
        least = self.config.min_confidence
        labels = self.labels if least is None else unsure_marked(self.labels, self.marginals, least)
        if self.unknown is None:
            return labels
        cells = nearest_cells(self.unknown.shape, self.sample.shape, self.window)
        return np.where(self.unknown[cells], len(self.classes), labels)

    @property
    def class_counts(self) -> list[int]:
        return np.bincount(self.output_labels.ravel(), minlength=len(self.output_classes)).tolist()

    @cached_property
    def changed(self) -> float | None:
        if self.sample.is_prompted:
            return None
        return int(np.count_nonzero(changed_pixels(self.scene, self.labels))) / self.labels.size

    @cached_property
    def losses(self) -> list[Loss]:
        return [] if self.sample.is_prompted else find_losses(self.scene, self.labels)

    @property
    def image(self) -> Raster:
        return self.scene.image

    @property
    def layers(self) -> Sequence[np.ndarray]:
        return self.scene.layers(self.config.model)

    @property
    def preview(self) -> "WholePrediction":
        """It has a Preview's attributes, in full."""
        return self

    @property
    def warnings(self) -> dict[type[Warning], str | None]:
        return {
            ConvergenceWarning: self.certificate.shortfall(self.config.tol),
            UserWarning: independence_warning(self.scene.scores) or self._unknown_warning(),
            LossWarning: describe_losses(self.losses, self.scene.scores, self.config.model) or None,
        }

    def _unknown_warning(self) -> str | None:
        if self.unknown is None:
            return None
        return (
            f"{self.unknown.mean():.1%} of the picture is unlike anything that the unary model knows, and is "
            "labelled 255, unknown. For its guesses there, give `min_confidence=0`"
        )

    def as_result(self) -> Result:
        values = self.output_classes.values
        if values == tuple(range(len(values))):
            return self.result
        return replace(self.result, labels=np.array(values)[self.output_labels])
