"""What the releases were asked, and today's code is asked again. Paths are within `files/`."""

import inspect
from pathlib import Path

import click
import numpy as np
from click.testing import CliRunner
from PIL import Image

import lsm_seg
from lsm_seg.cli.main import main

HERE = Path(__file__).parent
FILES = HERE / "files"
FOLDER_MARK = "<folder>"  # Stands for the absolute path in the stored text.

PRESETS = ["refine", "fast", "3-layer", "2-layer", "2-layer-pair", "pair", "tree", "unary"]
BASELINES = ["bp", "mean-field", "dense-crf", "robust-pn"]
EXTRAS = {"dense-crf": "pydensecrf", "robust-pn": "maxflow"}
MODEL_FILES = ["every-key", "tree-beside", "dense-crf", "robust-pn", "bp"]

# The input, the model and further arguments of `segment`.
QUESTIONS = {
    **{f"scores-{model}": ("scores", model, {}) for model in PRESETS + BASELINES},
    **{f"mask-{model}": ("mask", model, {}) for model in ("refine", "fast", "3-layer", "pair")},
    **{f"volume-{model}": ("volume", model, {"spacing": (2.5, 1, 1)}) for model in ("fast", "pair")},
    **{f"file-{name}": ("scores", f"models/{name}.yaml", {"classes": "msrc"}) for name in MODEL_FILES},
    "scribbles-fast": ("mask", "fast", {"unknown": 7, "confidence": 0.9}),
    "map-pair": ("scores", "pair", {"epsilon": 0}),
    "winner": ("scores", "cv/winners/pair.yaml", {}),
    "tuned": ("scores", "tune/tuned.yaml", {}),
}
CERTIFICATE = ("upper_bound", "gap", "energy", "energy_lower_bound")

_LABELLED = "--images photos --truth truth --unary scores --threads 1"
# Each is named by the folder that it writes.
COMMANDS = {
    "infer": "infer photos/0.png --unary scores --model refine",
    "infer-mask": "infer photos/0.png --unary truth --model pair --outputs labels",
    "infer-tree": "infer photos/0.png --unary scores --classes classes.csv --model models/tree-inside.yaml",
    "infer-trained": "infer photos/0.png --unary trained.npz --model 2-layer --outputs labels",
    "evaluate": f"evaluate {_LABELLED} --model unary,fast,bp --trimap 2",
    "cv": f"cv {_LABELLED} --grid grid.yaml --folds 2 --trimap 2",
    "tune": f"tune {_LABELLED} --model pair --trials 2 --holdout 0 --objective accuracy --objective kl",
    "tradeoff": "tradeoff photos/0.png --unary scores --model pair --epsilons 0.5,2 --max-iter 5",
}


def run(command, *more):
    words = [*command.split(), *map(str, more)]
    result = CliRunner().invoke(main, words, env={"LSM_SEG_CACHE": "cache"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def answer(question):
    """The labels, a sample of the marginals and the certificate, which has NaN for None."""
    given, model, options = QUESTIONS[question]
    if given == "volume":
        image, scores = np.load(FILES / "volume.npy"), np.load(FILES / "volume-scores.npy")
    else:
        image = Image.open(FILES / "scene.png")
        scores = (
            np.array(Image.open(FILES / "mask.png")) if given == "mask" else np.load(FILES / "scores.npy")
        )
    result = lsm_seg.segment(image, scores, model=FILES / model if "/" in model else model, **options)
    found = {
        "labels": result.labels.astype(np.uint8),
        "certificate": np.array([getattr(result, name) for name in CERTIFICATE], float),
    }
    if result.marginals is not None:
        found["marginals"] = result.marginals[..., ::5, ::5, :4].astype(np.float16)
    return found


def signature(name):
    """The positional parameters in order, the keyword-only ones, and those without a default."""
    parameters = inspect.signature(getattr(lsm_seg, name)).parameters.values()
    return {
        "positional": [each.name for each in parameters if each.kind != each.KEYWORD_ONLY],
        "keywords": [each.name for each in parameters if each.kind == each.KEYWORD_ONLY],
        "required": [each.name for each in parameters if each.default is each.empty],
    }


def flags(command):
    parameters = main.get_command(None, command).params
    return [flag for each in parameters if isinstance(each, click.Option) for flag in each.opts]
