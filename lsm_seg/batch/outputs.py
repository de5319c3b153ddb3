"""An image's result files. Its JSON record is written last, and vouches for the files that it lists."""

import glob
import json
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from PIL import Image

from lsm_seg._base.atomic import PARTIAL_SUFFIX, atomic_write
from lsm_seg._base.errors import InputError
from lsm_seg.arrays.classes import Classes
from lsm_seg.arrays.label_maps import label_values
from lsm_seg.core.solvers.result import Result
from lsm_seg.io.pictures import label_picture
from lsm_seg.io.writing import json_bytes
from lsm_seg.report.panel import entropy_levels

RECORD_FORMAT = 1
_RECORD_START = b'{\n  "program": "lsm-seg"'
RESULT_ENDINGS = (
    "labels.png",
    "labels.npy",
    "marginals.npy",
    "nodes.npy",
    "entropy.png",
    "entropy.npy",
    "panel.png",
)
OUTPUT_ENDINGS = (*RESULT_ENDINGS, "unary.npy", "superpixels.npy")
Content = np.ndarray | Image.Image


def prepare_folder(folder: Path) -> Path:
    """The output folder, made and tried before any work is done."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}") from error
    return folder.resolve()


def result_files(result: Result, classes: Classes, wanted: Collection[str]) -> dict[str, Content]:
    """The content of the labels, marginals and entropy files, by ending."""
    files: dict[str, Content] = {}
    flat = result.labels.ndim == 2
    if "labels" in wanted:
        if flat and len(classes) <= 256 and min(classes.values) >= 0 and max(classes.values) < 1 << 16:
            files["labels.png"] = label_picture(result.labels, classes)
        else:
            files["labels.npy"] = label_values(result.labels, classes)
    if "marginals" in wanted and result.marginals is not None:
        files["marginals.npy"] = result.marginals.astype(np.float32, copy=False)
        if result.node_marginals:
            files["nodes.npy"] = np.stack(list(result.node_marginals.values()), axis=-1, dtype=np.float32)
    if "entropy" in wanted and result.entropy is not None:
        if flat:
            files["entropy.png"] = Image.fromarray(entropy_levels(result.entropy, len(classes)))
        else:
            files["entropy.npy"] = result.entropy
    return files


def read_record(path: Path) -> dict[str, Any] | None:
    """Our record; empty if it is absent or cut short; None if the file is somebody else's."""
    try:
        content = path.read_bytes()
        record = json.loads(content)
    except OSError:
        return {}
    except ValueError:
        return {} if _RECORD_START.startswith(content[: len(_RECORD_START)]) else None
    return record if isinstance(record, dict) and record.get("program") == "lsm-seg" else None


def is_finished(path: Path, key: str, wanted: Collection[str]) -> bool:
    """Whether the record at `path` is of this very work, and the files that it lists are still whole."""
    record = read_record(path)
    if not record or (record.get("format"), record.get("key")) != (RECORD_FORMAT, key):
        return False
    if not set(wanted) <= set(record["outputs"]):
        return False
    files = {path.with_suffix(f".{ending}"): size for ending, size in record["files"].items()}
    return all(file.is_file() and file.stat().st_size == size for file, size in files.items())


def write_result(path: Path, record: Mapping[str, Any], files: Mapping[str, Content]) -> None:
    """Replace the record at `path` and the files beside it, only once all of the new ones are on disk."""
    earlier = read_record(path) or {}
    for leftover in path.parent.glob(f".{glob.escape(path.stem)}.*{PARTIAL_SUFFIX}"):
        if leftover.stem.rpartition(".")[0].removeprefix(f".{path.stem}.") in (*RESULT_ENDINGS, "json"):
            leftover.unlink(missing_ok=True)
    with ExitStack() as pending:
        record_file = pending.enter_context(atomic_write(path))  # First in, so last to appear.
        sizes = {}
        for ending, content in files.items():
            file = pending.enter_context(atomic_write(path.with_suffix(f".{ending}")))
            if isinstance(content, np.ndarray):
                np.save(file, content, allow_pickle=False)
            else:
                content.save(file, "PNG", compress_level=3)
            file.flush()
            sizes[ending] = file.tell()
        record_file.write(
            json_bytes({"program": "lsm-seg", "format": RECORD_FORMAT, **record, "files": sizes})
        )
        record_file.flush()
        path.unlink(missing_ok=True)
        for ending in RESULT_ENDINGS:  # An earlier run's other files would pass for this one's.
            if ending in earlier.get("files", ()) and ending not in files:
                path.with_suffix(f".{ending}").unlink(missing_ok=True)
