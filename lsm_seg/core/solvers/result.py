"""What inference returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

StopReason = Literal["tolerance", "max_iter", "precision", "finished"]


class OnDemand:
    """A field `marginals` that may be given as a function, which is called when it is first read."""

    def __get__(self, result: object, _: object = None) -> Any:
        if result is None:
            return None
        if callable(stored := result.__dict__["marginals"]):
            stored = result.__dict__["marginals"] = stored()
        return stored

    def __set__(self, result: object, value: Any) -> None:
        result.__dict__["marginals"] = value


@dataclass(frozen=True, eq=False)
class Result:
    """A labelling, its marginals and their certificate. What a baseline cannot give is None.

    Attributes:
        labels: integers from 0, one for each pixel or variable.
        marginals: float32, the shape of `labels` and then one entry for each label.
        upper_bound: at least the optimum of the smoothed problem; with ε = 1, at least log Z.
        gap: how far below `upper_bound` the marginals' own objective lies, in nats over all pixels.
        converged: whether the gap reached `tol` a pixel.
        iterations: Frank-Wolfe steps or soft-move sweeps.
        energy: the energy of `labels`.
        energy_lower_bound: no labelling has a lower energy.
        stop_reason: "tolerance", "max_iter", "precision" if rounding allows no gap as small as `tol`, or
            "finished" for a method with no tolerance.
        solver: the algorithm that ran.
        node_marginals: with a label tree, the probability of each inner node, by name.
        chosen: what a model such as `auto` estimated from the input.
    """

    labels: np.ndarray
    marginals: OnDemand = OnDemand()
    upper_bound: float | None = None
    gap: float | None = None
    converged: bool | None = None
    iterations: int = 0
    energy: float | None = None
    energy_lower_bound: float | None = None
    stop_reason: StopReason = "finished"
    solver: str = ""
    node_marginals: dict[str, np.ndarray] = field(default_factory=dict)
    chosen: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def entropy(self) -> np.ndarray | None:
        """The entropy of each pixel's marginals in nats, from 0 to log L."""
        return None if self.marginals is None else entropy_of(self.marginals)


def entropy_of(marginals: np.ndarray) -> np.ndarray:
    logs = np.maximum(marginals, np.finfo(np.float32).tiny)
    return np.abs(np.einsum("...l,...l->...", marginals, np.log(logs, out=logs)))


def shortfall(result: Result, tol: float) -> str:
    """What to tell a user whose run did not converge."""
    cause = f"it reached the iteration limit of {result.iterations}"
    if result.stop_reason == "precision":
        cause = "with weights and an epsilon of this size, rounding stopped it"
    message = f"{result.solver} did not converge: {cause}"
    if result.gap is None:
        return message
    return f"{message} at a gap of {result.gap / result.labels.size:.2g} a pixel, short of {tol:g}"
