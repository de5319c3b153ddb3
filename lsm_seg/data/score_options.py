"""What a user says about their scores."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.data.classes import Classes, Code

SEPARATE_KINDS = ("instances", "multilabel")  # Their channels are independent masks.
KINDS = ("auto", "probability", "logit", "energy", "labels", *SEPARATE_KINDS)
FITS = ("stretch", "pad", "letterbox")
USUAL_CONFIDENCE = 0.7


@dataclass(frozen=True)
class ScoreOptions:
    """The arguments of `segment` by these names. A Path for `confidence` is for a UnarySource to read."""

    kind: str = "auto"
    layout: str | None = None
    classes: Classes | None = None
    confidence: float | np.ndarray | Path | None = None
    unknown: tuple[Code, ...] = ()
    fit: str | None = None
    background_threshold: float | None = None
    present: tuple[int | str, ...] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"`kind` must be one of {', '.join(KINDS)}, not {self.kind!r}")
        if self.fit not in (None, *FITS):
            raise InputError(f"`fit` must be one of {', '.join(FITS)}, not {self.fit!r}")
        if self.background_threshold is not None:
            if not 0 < self.background_threshold < 1:
                raise InputError(
                    f"`background_threshold` must lie between 0 and 1, not {self.background_threshold}"
                )
            if self.kind not in ("auto", "probability", "logit"):
                raise InputError(f'`background_threshold` is for activation maps, not `kind="{self.kind}"`')

    @property
    def class_count(self) -> int | None:
        return len(self.classes) if self.classes else None

    def key(self) -> dict[str, Any]:
        """The options as stored work is keyed."""
        confidence = "per pixel" if isinstance(self.confidence, np.ndarray | Path) else self.confidence
        return asdict(replace(self, confidence=None)) | {"confidence": confidence}
