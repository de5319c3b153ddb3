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
    from lsm_seg.core.solve import solve
    from lsm_seg.core.solvers.progress import Progress
    from lsm_seg.core.solvers.result import Result
    from lsm_seg.core.terms.cardinality import Cardinality
    from lsm_seg.core.terms.concave import Power
    from lsm_seg.core.terms.coverage import Coverage
    from lsm_seg.core.terms.custom import Custom
    from lsm_seg.core.terms.cut import Potts
    from lsm_seg.core.terms.submodularity import check_submodular
    from lsm_seg.engine.batches import segment_batch
    from lsm_seg.engine.cutter import Cutter, cut_out
    from lsm_seg.engine.instance_results import Instances
    from lsm_seg.engine.regions import mean_shift
    from lsm_seg.engine.segmentation import segment, segment_instances
    from lsm_seg.unaries import load_unary_model

_MODULES = {
    "Cardinality": "core.terms.cardinality",
    "ConvergenceWarning": "_base.errors",
    "Coverage": "core.terms.coverage",
    "Custom": "core.terms.custom",
    "Cutter": "engine.cutter",
    "InputError": "_base.errors",
    "Instances": "engine.instance_results",
    "LossWarning": "_base.errors",
    "Potts": "core.terms.cut",
    "Power": "core.terms.concave",
    "Progress": "core.solvers.progress",
    "Result": "core.solvers.result",
    "check_submodular": "core.terms.submodularity",
    "cut_out": "engine.cutter",
    "load_unary_model": "unaries",
    "mean_shift": "engine.regions",
    "segment": "engine.segmentation",
    "segment_batch": "engine.batches",
    "segment_instances": "engine.segmentation",
    "solve": "core.solve",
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
    "load_unary_model",
    "mean_shift",
    "segment",
    "segment_batch",
    "segment_instances",
    "solve",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with forks_wait():
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
