"""What `predict` returns. Writers, metrics, the review and the public results take nothing else."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lsm_seg._base.errors import ConvergenceWarning, LossWarning
from lsm_seg.core.solvers.result import OnDemand, Result, StopReason, entropy_of, shortfall
from lsm_seg.data.classes import VOID, Classes, Code, unsure_marked, with_unsure
from lsm_seg.data.cropped_masks import Box
from lsm_seg.data.interpret.instances import InstanceSet
from lsm_seg.data.interpret.unlabelled import (
    border_shares,
    has_lasting_void,
    zero_is_background,
    zero_is_in_doubt,
)
from lsm_seg.data.raster import Raster, as_rgb
from lsm_seg.data.rules import Rule
from lsm_seg.data.scores import Scores
from lsm_seg.data.windows import (
    Large,
    LazyArray,
    Shape,
    Window,
    around,
    mapped,
    nearest_cells,
    sampled,
    whole,
)
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.read.sample import Sample
from lsm_seg.engine.result.changes import Doubt, Loss, describe_losses, find_losses, given_labels
from lsm_seg.engine.result.instances import RefinedInstance, largest_entropy, lazy_stack, painted

_PREVIEW_SIDE = 320
_UNCLEAR = 0.2  # expected errors for each pixel of the subject
_NO_SUBJECT = (
    "the picture has no clear subject, so the cut is a guess; give a box around the object or click it"
)
_UNKNOWN = (
    "is unlike anything that the unary model knows, and is labelled 255, unknown. For its guesses there, "
    "give `min_confidence=0`"
)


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
            " and ".join(sorted({part.solver for part in parts})),
        )

    def result_fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "variables"}

    def shortfall(self, tol: float) -> str:
        """What to tell a user if it did not converge."""
        return shortfall(Result(np.broadcast_to(0, self.variables), **self.result_fields()), tol)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Of one crop, or of several that were merged. Arrays are made when asked for, and may be on disk.

    Attributes:
        certificates, choices: of each problem that was solved, and what the model estimated for it.
        description, rules: what the input was taken for, in words, and the rules that read it.
        labels: each pixel's position in `classes`. Of instances, the smaller lies on top.
        marginals: (*shape, L), or None for a baseline that has none. Of instances there is one for each, and
            none for the background, so they need not sum to 1.
        layers: the regions that the model used.
        pieces: the instances, if the sample has any.
        known: those of the properties below that a splitter has worked out crop by crop.
        details: further keys of the record.
    """

    sample: Sample
    config: PredictConfig
    certificates: Sequence[Certificate]
    choices: Sequence[Mapping[str, Any]]
    description: str
    rules: Sequence[Rule]
    labels: Any
    marginals: OnDemand = OnDemand()  # noqa: RUF009
    node_marginals: Mapping[str, Any] = field(default_factory=dict)
    layers: Sequence[np.ndarray] = ()
    pieces: Sequence[RefinedInstance] | None = None
    known: Mapping[str, Any] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update(self.known)

    @classmethod
    def of_instances(
        cls,
        sample: Sample,
        config: PredictConfig,
        pieces: Sequence[RefinedInstance],
        certificates: Sequence[Certificate] = (),
        choices: Sequence[Mapping[str, Any]] = (),
    ) -> "Prediction":
        assert isinstance(sample.target, InstanceSet)
        labels = LazyArray(
            sample.shape, np.dtype(np.int32), partial(painted, [piece.mask for piece in pieces])
        )
        marginals = lazy_stack([piece.marginals for piece in pieces], sample.shape, np.float32, last=True)
        words, rules = sample.target.description, sample.image.rules
        return cls(sample, config, certificates, choices, words, rules, labels, marginals, pieces=pieces)

    @cached_property
    def classes(self) -> Classes:
        return self.sample.classes

    @property
    def instances(self) -> InstanceSet:
        """As they were given."""
        assert isinstance(self.sample.target, InstanceSet)
        return self.sample.target

    @property
    def is_frame(self) -> bool:
        return "frame" in self.details

    @property
    def certificate(self) -> Certificate:
        total = Certificate.total(self.certificates)
        return replace(total, energy=None) if any(piece.kept for piece in self.pieces or ()) else total

    @property
    def chosen(self) -> dict[str, Any]:
        """Of several crops: all the methods and networks that any ran, and the medians of their estimates."""
        merged: dict[str, Any] = {}
        for name in dict.fromkeys(name for part in self.choices for name in part):
            values = [part[name] for part in self.choices if name in part]
            if isinstance(values[0], str):
                merged[name] = " and ".join(sorted(set(values)))
            else:
                merged[name] = (
                    sum(values) if isinstance(values[0], int) else round(float(np.median(values)), 3)
                )
        return merged

    @property
    def unknown(self) -> np.ndarray | None:
        """`Sample.unknown`, unless a `min_confidence` of 0 asks for a class at every pixel."""
        return None if self.config.min_confidence == 0 else self.sample.unknown

    @property
    def output_classes(self) -> Classes:
        """With one more for the unsure or the unknown pixels, if there may be any."""
        if self.config.min_confidence is not None:
            return with_unsure(self.classes)
        return self.classes if self.sample.unknown is None else with_unsure(self.classes, "unknown")

    @cached_property
    def output_labels(self) -> Any:
        """Positions in `output_classes`."""
        least = self.config.min_confidence
        marginals = None if least is None or self.marginals is None else self.marginals[()]
        labels = self.labels if least is None else unsure_marked(self.labels, marginals, least)
        if self.unknown is None:
            return labels
        return np.where(
            self.unknown[nearest_cells(self.unknown.shape, labels.shape)], len(self.classes), labels
        )

    @cached_property
    def accepted(self) -> Any:
        """What goes back into a data set: the `output_labels`, but VOID where a mask's void stays."""
        if self.pieces is not None:
            void = self.instances.void
            return self.labels if void is None else np.where(void, VOID, self.labels[()])
        reading = None if self.sample.prompts else self.sample.corner.reading
        if not (reading and reading.kind == "labels" and has_lasting_void(self.given)):
            return self.output_labels
        return mapped(lambda old, new: np.where(old == VOID, VOID, new), self.given, self.output_labels)

    @property
    def void_codes(self) -> Sequence[Code]:
        """The values or colours of a mask that were taken for unlabelled."""
        reading = None if self.pieces is not None or self.sample.prompts else self.sample.corner.reading
        return reading.void if reading else ()

    @cached_property
    def background(self) -> int | None:
        """That of the `classes`, unless the input shows their unnamed 0 to be a class like the others."""
        if self.pieces is not None or self.sample.prompts or not zero_is_in_doubt(self.classes):
            return self.classes.background
        shares = border_shares(self.given, self.classes)
        return 0 if zero_is_background([shares], self.sample.corner.from_mask) else None

    @cached_property
    def class_counts(self) -> list[int]:
        return np.bincount(self.output_labels.ravel(), minlength=len(self.output_classes)).tolist()

    @cached_property
    def valid(self) -> Any:
        """Which pixels hold data, or None for all."""
        return self.sample.image.valid

    @cached_property
    def entropy(self) -> Any:
        """Of instances, that of the one which is least sure of each pixel."""
        if self.pieces is not None:
            return LazyArray(self.sample.shape, np.dtype(np.float32), partial(largest_entropy, self.pieces))
        return None if self.marginals is None else entropy_of(self.marginals)

    @property
    def most_entropy(self) -> float:
        return math.log(len(self.sample.classes) if self.pieces is None else 2)

    @cached_property
    def given(self) -> Any:
        """The input's likeliest class, or VOID where it favours none."""
        if self.pieces is None:
            return given_labels(self.sample.scores)
        return LazyArray(self.sample.shape, np.dtype(np.int32), partial(painted, self.instances.filled))

    @cached_property
    def changed(self) -> float | None:
        """The fraction of the pixels whose label is not the given one; None for prompts."""
        if self.sample.prompts:
            return None
        if self.pieces is None and isinstance(self.labels, np.ndarray):  # This spares the marginals.
            return np.count_nonzero((self.labels != self.given) & (self.given != VOID)) / self.labels.size
        return min(Doubt.total(self.doubts).changed / math.prod(self.sample.shape), 1)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """One for each instance, or one for the image. A box or a prompt claims no outline."""
        if self.pieces is None:
            return [self.doubt_in(whole(self.sample.shape))]
        doubts = []
        for given, piece in zip(self.instances.masks, self.pieces, strict=True):
            before = piece.mask if isinstance(given, Box) else given.mask
            window = around(before.window, piece.marginals.window)
            old, new = (each.within(window).view(np.uint8) for each in (before, piece.mask))
            own = piece.marginals.within(window).astype(np.float32)
            doubts.append(Doubt.of(old, new, np.stack([1 - own, own], axis=-1), 0, piece.misplaced))
        return doubts

    def doubt_in(self, window: Window) -> Doubt:
        before, marginals = self.labels if self.sample.prompts else self.given, self.marginals
        marginals = marginals if marginals is None else marginals[window]
        misplaced = 0 if self.sample.prompts else self.chosen.get("misplaced", 0)
        return Doubt.of(before[window], self.labels[window], marginals, self.classes.background, misplaced)

    @cached_property
    def losses(self) -> list[Loss]:
        has_outlines = self.pieces is None and not self.sample.prompts
        return find_losses(self.sample, self.given, self.labels) if has_outlines else []

    @cached_property
    def warnings(self) -> dict[type[Warning], str | None]:
        short = [part.shortfall(self.config.tol) for part in self.certificates if part.converged is False]
        where = f"in {len(short)} of {len(self.certificates)} {'windows' if self.pieces else 'tiles'}, "
        notes = list(self.sample.notes)
        if self.unknown is not None:
            notes.append(f"{self.unknown.mean():.1%} of the picture {_UNKNOWN}")
        if self.sample.prompts and self.sample.prompts.asks_for_subject:
            doubt = Doubt.total(self.doubts)
            notes += [_NO_SUBJECT] * (doubt.after >= _UNCLEAR * doubt.size)
        return {
            ConvergenceWarning: where * (len(self.certificates) > 1 and not self.is_frame) + short[0]
            if short
            else None,
            UserWarning: "; ".join(notes) or None,
            LossWarning: describe_losses(self.losses, self.sample.corner, self.config.model)
            if self.losses
            else None,
        }

    @cached_property
    def preview(self) -> tuple[Raster, np.ndarray, np.ndarray]:
        """The image, the given labels and the refined ones, as `shown`."""
        image = self.sample.image
        image = (
            image if isinstance(image, Raster) else Raster(as_rgb(self.shown(image.pixels), image.reading))
        )
        return image, self.shown(self.given), self.shown(self.labels)

    def shown(self, array: Large) -> np.ndarray:
        """All of an array; or of a sample that is not in memory, the pixels of `preview_index`."""
        index = preview_index(self.sample.shape)
        return array[()] if self.sample.in_memory else sampled(array, index)[(0,) * (len(index) - 2)]

    def in_classes(self, classes: Classes) -> "Prediction":
        """Its labels and marginals among further `classes`, which get the probability 0."""
        if (classes.names, classes.values) == (self.classes.names, self.classes.values):
            return self
        channels: list[Any] = self.classes.positions_in(classes)
        marginals = self.marginals
        if None in channels:
            if channels != [0, None] or self.class_counts[1]:
                return self
            channels = [0, 1]  # An empty mask's second class is any.

        def read(window: Window) -> np.ndarray:
            part = marginals[window[:-1]]  # type: ignore[index]
            wide = np.zeros((*part.shape[:-1], len(classes)), np.float32)
            wide[..., channels] = part
            return wide[..., window[-1]]

        table, size = np.array([*channels, len(classes)][: len(self.output_classes)]), len(classes)
        counts = np.bincount(table, self.class_counts, size + len(table) - len(channels)).astype(int).tolist()
        known = {
            "classes": classes,
            "output_labels": mapped(table.take, self.output_labels),
            "class_counts": counts,
            "given": mapped(np.array([*channels, VOID]).take, self.given),
        }
        wide = (
            marginals
            if marginals is None
            else LazyArray((*self.sample.shape, size), np.dtype(np.float32), read)
        )
        return replace(
            self, labels=mapped(table.take, self.labels), marginals=wide, known={**self.known, **known}
        )

    def slim(self) -> "Prediction":
        """Without the solver's arrays, so that a list of results stays small."""
        target, known = self.sample.target, {**self.known, "warnings": self.warnings}
        if self.pieces is None:
            known |= {name: getattr(self, name) for name in ("given", "changed", "losses")}
        if isinstance(target, Scores) and target.kind != "labels" and len(target.classes) > 2:
            # Only a matte is read again.
            target = replace(target, values=np.zeros((1,) * (len(target.shape) + 1)))
        sample = Sample(
            self.sample.image,
            target,
            georeference=self.sample.georeference,
            unknown=self.sample.unknown,
            prompts=self.sample.prompts,
        )
        config = replace(self.config, terms=(), callback=None)
        return replace(self, sample=sample, config=config, marginals=vars(self)["marginals"], known=known)


def preview_index(shape: Shape) -> list[np.ndarray]:
    """Along each axis, the pixels that a picture of the result shows. Of a volume it is the middle slice."""
    scale = _PREVIEW_SIDE / max(shape[-2:])
    cells = nearest_cells(shape[-2:], tuple(max(1, round(size * scale)) for size in shape[-2:]))
    return [*(np.array([size // 2]) for size in shape[:-2]), *map(np.ravel, cells)]


def next_keyframe(frames: Sequence[Mapping[str, Any]]) -> int | None:
    """The frame that is most worth a mask: far from a keyframe, and uncertain. They are given as records."""
    worth = [(each.get("from_keyframe") or 0) * (each["uncertain"] + 1e-3) for each in frames]
    return int(np.argmax(worth)) if any(worth) else None
