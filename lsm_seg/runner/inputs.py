"""Which images a command covers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lsm_seg._base.errors import InputError
from lsm_seg.engine.inputs import Inputs
from lsm_seg.engine.pairing import images_in
from lsm_seg.runner.outputs import KINDS


def find_images(paths: Iterable[Path]) -> list[Path]:
    """The files given, and the images directly inside the folders given, each once.

    A link is an image of its own, since its name may pair it with other scores.
    """
    images = (image for path in paths for image in (_inputs_in(path) if path.is_dir() else [path]))
    return list(dict.fromkeys(image.parent.resolve() / image.name for image in images))


def paired_inputs(inputs: Inputs, beside: Sequence[Path]) -> Inputs:
    """With an image's own files in place of their folders, which each new output would have listed again."""
    if isinstance(inputs.unary.options.confidence, Path):
        options = replace(inputs.unary.options, confidence=beside[-1])
        inputs = replace(inputs, unary=replace(inputs.unary, options=options))
    if inputs.unary.is_folder:
        inputs = replace(inputs, unary=replace(inputs.unary, name=str(beside[0])))
    return replace(inputs, superpixels=beside[not inputs.unary.is_model]) if inputs.superpixels else inputs


def _inputs_in(folder: Path) -> list[Path]:
    ours = tuple(f".{ending}" for endings in KINDS.values() for ending in endings)
    images = [path for path in images_in(folder) if not path.name.endswith(ours)]
    if not images:
        raise InputError(f"{folder} holds no images; subfolders are not searched, so name them too")
    # Beside pictures, arrays are their scores.
    return [path for path in images if path.suffix.lower() != ".npy"] or images
