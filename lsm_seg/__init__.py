"""Sharp segmentations with trustworthy per-pixel probabilities and a certificate.

The names in `__all__` are the public interface. They load on first use, which keeps `--help` quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from lsm_seg.errors import ConvergenceWarning, InputError
    from lsm_seg.graphs import solve
    from lsm_seg.pipeline import segment
    from lsm_seg.regions import mean_shift
    from lsm_seg.solvers.progress import Progress
    from lsm_seg.solvers.result import Result
    from lsm_seg.terms.cardinality import Cardinality
    from lsm_seg.terms.concave import Power
    from lsm_seg.terms.coverage import Coverage
    from lsm_seg.terms.custom import Custom
    from lsm_seg.terms.cut import Potts
    from lsm_seg.terms.submodularity import check_submodular

_MODULES = {
    "Cardinality": "terms.cardinality",
    "ConvergenceWarning": "errors",
    "Coverage": "terms.coverage",
    "Custom": "terms.custom",
    "InputError": "errors",
    "Potts": "terms.cut",
    "Power": "terms.concave",
    "Progress": "solvers.progress",
    "Result": "solvers.result",
    "check_submodular": "terms.submodularity",
    "mean_shift": "regions",
    "segment": "pipeline",
    "solve": "graphs",
}
__all__ = [
    "Cardinality",
    "ConvergenceWarning",
    "Coverage",
    "Custom",
    "InputError",
    "Potts",
    "Power",
    "Progress",
    "Result",
    "check_submodular",
    "mean_shift",
    "segment",
    "solve",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
