"""Model files: a numpy archive of a JSON header and the scorer's arrays. Nothing in one is code."""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lsm_seg._base.errors import InputError, reading
from lsm_seg.data.classes import Classes
from lsm_seg.unaries.dinov2 import Dinov2Scorer
from lsm_seg.unaries.mobilenet import MobilenetScorer
from lsm_seg.unaries.model import Scorer, UnaryModel
from lsm_seg.unaries.perceptron import Perceptron
from lsm_seg.unaries.texton.scorer import TextonScorer

KINDS = ("mobilenet", "textonboost", "texton", "dinov2")
# Covers the features too: weights mean nothing once the descriptors change.
FORMAT_VERSION = 1
_HEADER = "lsm_seg_unary_model"


def is_unary_model(name_or_path: str | Path) -> bool:
    """Whether this is a shipped model's name or a file that `lsm-seg train` wrote."""
    if name_or_path in KINDS:
        return True
    try:
        with zipfile.ZipFile(name_or_path) as archive:
            return f"{_HEADER}.npy" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def load_unary_model(name_or_path: str | Path, backbone: str | Path | None = None) -> UnaryModel:
    """Load a shipped model by name, or a model file. `backbone` says where DINOv2 is, by name or folder."""
    shipped = Path(__file__).parent / "weights" / f"{name_or_path}.npz"
    path = shipped if name_or_path in KINDS else Path(name_or_path)
    with reading(path, "a unary model"):
        content = path.read_bytes()
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            header = json.loads(archive[_HEADER].tobytes())
            if header["version"] != FORMAT_VERSION:
                raise InputError(f"is in model format {header['version']}; upgrade lsm-seg to read it")
            arrays = {name: archive[name] for name in archive if name != _HEADER}
        classes = header["classes"]
        return UnaryModel(
            kind=header["kind"],
            scorer=_scorer(header["kind"], arrays, backbone),
            classes=Classes(
                tuple(classes["names"]), tuple(map(tuple, classes["colours"])), tuple(classes["values"])
            ),
            size=int(header["size"]),
            temperature=float(header["temperature"]),
            trained_on=tuple(header["trained_on"]),
            calibrated_on=tuple(header["calibrated_on"]),
            licence=header["licence"],
            fingerprint=hashlib.sha256(content).hexdigest(),
            least_logit=header.get("least_logit"),
        )


def save_unary_model(model: UnaryModel, file: BinaryIO) -> None:
    header = {
        "version": FORMAT_VERSION,
        "kind": model.kind,
        "classes": {name: getattr(model.classes, name) for name in ("names", "colours", "values")},
        "size": model.size,
        "temperature": model.temperature,
        "trained_on": model.trained_on,
        "calibrated_on": model.calibrated_on,
        "licence": model.licence,
        "least_logit": model.least_logit,
    }
    arrays: dict[str, Any] = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays.update(model.scorer.arrays())
    np.savez(file, **arrays)


def _scorer(kind: str, arrays: dict[str, np.ndarray], backbone: str | Path | None) -> Scorer:
    if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
        raise InputError("holds weights that are not finite; train it again")
    if kind == "mobilenet":
        return MobilenetScorer(Perceptron.from_arrays(arrays))
    if kind == "textonboost":
        from lsm_seg.unaries.textonboost.scorer import TextonBoostScorer

        return TextonBoostScorer.from_arrays(arrays)
    if kind == "texton":
        return TextonScorer.from_arrays(arrays)
    if kind == "dinov2":
        return Dinov2Scorer.from_arrays(arrays, str(backbone) if backbone else None)
    raise InputError(f"holds a model of the unknown kind {kind!r}; upgrade lsm-seg to read it")
