"""Sharp segmentations with trustworthy per-pixel probabilities and a certificate.

The names in `__all__` are the public interface. They load on first use, which keeps `--help` quick.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lsm_seg._base.forks import forks_wait

__version__ = "0.2.0"

# onnxruntime reports to Microsoft unless this is set before it starts. Every worker imports this file too.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

if TYPE_CHECKING:
    from lsm_seg._base.errors import ConvergenceWarning, InputError, LossWarning
    from lsm_seg.api.cutter import Cutter, cut_out
    from lsm_seg.api.metrics import evaluate
    from lsm_seg.api.segmentation import mean_shift, segment, segment_batch, segment_instances
    from lsm_seg.api.video import segment_video
    from lsm_seg.core.solve import solve
    from lsm_seg.core.solvers.progress import Progress
    from lsm_seg.core.solvers.result import Result
    from lsm_seg.core.terms.cardinality import Cardinality
    from lsm_seg.core.terms.concave import Power
    from lsm_seg.core.terms.coverage import Coverage
    from lsm_seg.core.terms.custom import Custom
    from lsm_seg.core.terms.cut import Potts
    from lsm_seg.core.terms.submodularity import check_submodular
    from lsm_seg.engine.result.instances import Instances
    from lsm_seg.unaries import load_unary_model

_MODULES = {
    "_base.errors": ["ConvergenceWarning", "InputError", "LossWarning"],
    "api.cutter": ["Cutter", "cut_out"],
    "api.metrics": ["evaluate"],
    "api.segmentation": ["mean_shift", "segment", "segment_batch", "segment_instances"],
    "api.video": ["segment_video"],
    "core.solve": ["solve"],
    "core.solvers.progress": ["Progress"],
    "core.solvers.result": ["Result"],
    "core.terms.cardinality": ["Cardinality"],
    "core.terms.concave": ["Power"],
    "core.terms.coverage": ["Coverage"],
    "core.terms.custom": ["Custom"],
    "core.terms.cut": ["Potts"],
    "core.terms.submodularity": ["check_submodular"],
    "engine.result.instances": ["Instances"],
    "unaries": ["load_unary_model"],
}
__all__ = [
    "Cardinality",
    "ConvergenceWarning",
    "Coverage",
    "Custom",
    "Cutter",
    "InputError",
    "Instances",
    "LossWarning",
    "Potts",
    "Power",
    "Progress",
    "Result",
    "check_submodular",
    "cut_out",
    "evaluate",
    "load_unary_model",
    "mean_shift",
    "segment",
    "segment_batch",
    "segment_instances",
    "segment_video",
    "solve",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            with forks_wait():
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
