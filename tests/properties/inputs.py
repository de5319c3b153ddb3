"""Every kind of input, drawn from a seed, as arrays and as files; and the answer to it by each route."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import find_objects, gaussian_filter, map_coordinates
from scipy.special import softmax

import lsm_seg
from tests.scenes import marginals_in, run

SHAPE = 144, 192
COLOURS = np.array([(70, 110, 80), (210, 70, 50), (230, 210, 90), (50, 70, 200)])
_FLAGS = {"scores": "--unary", "masks": "--unary", "kind": "--unary-kind", "points": "--click"}


def scene(seed, shape=SHAPE):
    """A picture of three ellipses, their true labels, and those labels smoothly displaced."""
    random, truth = np.random.default_rng(seed), np.zeros(shape, np.uint8)
    for label, place in enumerate([(0.27, 0.35), (0.72, 0.3), (0.55, 0.75)], 1):
        centre = (np.add(place, random.uniform(-0.03, 0.03, 2)) * shape[::-1]).astype(int)
        axes = (random.uniform(0.13, 0.19, 2) * min(shape)).astype(int)
        cv2.ellipse(truth, centre.tolist(), axes.tolist(), random.uniform(0, 180), 0, 360, label, -1)
    image = np.uint8(COLOURS[truth] + random.integers(-12, 13, (*shape, 3)))
    flow = gaussian_filter(random.normal(size=(2, *shape)), (0, 12, 12))
    rough = map_coordinates(truth, np.indices(shape) + 2.5 * flow / flow.std(), order=0, mode="nearest")
    return image, truth, rough


def logits_of(labels, count, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.05, (*labels.shape, count))
    return np.float32(gaussian_filter(6 * np.eye(count)[labels], (*[2] * labels.ndim, 0)) + noise)


def blotchy(seed, sharpness):
    """A scene, and scores as a patch classifier gives them."""
    image, truth, rough = scene(seed)
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(*SHAPE, 4)), (4, 4, 0))
    logits = gaussian_filter(4.0 * np.eye(4)[rough], (4, 4, 0)) + 1.2 * noise / noise.std()
    return image, truth, np.float32(softmax(sharpness * logits, axis=-1))


def strokes_of(truth):
    """A line through each object and two on the ground, with 255 elsewhere."""
    strokes = np.full(truth.shape, 255, np.uint8)
    strokes[3:6, 5:-5] = strokes[-6:-3, 5:-5] = 0
    for label, (rows, columns) in enumerate(find_objects(truth), 1):
        middle = (rows.start + rows.stop) // 2
        strokes[middle - 1 : middle + 2, columns.start + 10 : columns.stop - 10] = label
    return strokes


def boxes_of(truth):
    return np.array([(x.start - 1, y.start - 1, x.stop + 1, y.stop + 1) for y, x in find_objects(truth)])


@dataclass(frozen=True)
class Question:
    function: str
    image: np.ndarray
    options: dict = field(default_factory=dict)

    def but(self, **options):
        return replace(self, options=self.options | options)

    def of_arrays(self):
        return getattr(lsm_seg, self.function)(self.image, **self.options)

    def saved(self, name="p"):
        """The image's path, and the options with each array in a folder of its own."""
        options = dict(self.options)
        for key, value in {"images": self.image, **options}.items():
            if isinstance(value, np.ndarray):
                Path(key).mkdir(exist_ok=True)
                is_picture = value.dtype == np.uint8 and value.shape[2:] in ((), (3,))
                options[key] = f"{key}/{name}.{'txt' if key == 'boxes' else 'png' if is_picture else 'npy'}"
                if key == "boxes":
                    corners = value.reshape(-1, 2, 2) / self.image.shape[1::-1]
                    rows = np.hstack([corners.mean(axis=1), np.ptp(corners, axis=1)])
                    np.savetxt(options[key], rows, "0 %.12f %.12f %.12f %.12f")
                elif is_picture:
                    Image.fromarray(value).save(options[key])
                else:
                    np.save(options[key], value)
        if "boxes" in options:
            options["masks"] = options.pop("boxes")
        return options.pop("images"), options

    def of_paths(self):
        image, options = self.saved()
        return getattr(lsm_seg, self.function)(image, **options)

    def command(self, name="p"):
        image, options = self.saved(name)
        words = ["cut" if self.function == "cut_out" else "infer", image]
        words += ["--outputs", "labels,marginals"] * (self.function != "cut_out")
        words += ["--unary-kind", "instances"] * ("masks" in self.options)
        for key, value in options.items():
            text = ",".join(map(str, np.ravel(value)))
            words += [_FLAGS.get(key, f"--{key}"), *[text] * (value is not True)]
        return words


def question(kind, seed=0):
    image, truth, rough = scene(seed)
    first, logits = np.uint8(rough == 1), logits_of(rough, 4, seed)
    stack = rough == np.arange(1, 4)[:, None, None]
    blocks = np.kron(np.random.default_rng(seed).random((24, 32)), np.ones((6, 6)))
    box, lost = boxes_of(truth)[0].tolist(), np.argwhere(truth == 2).mean(axis=0)[::-1].astype(int).tolist()
    if kind == "volume":
        scan, labels = (np.stack([each[::2, ::2]] * 8) for each in (image[..., 0], rough))
        return Question("segment", scan, {"scores": labels, "spacing": (2, 1, 1)})
    function, options = {
        "scores": ("segment", {"scores": logits}),
        "coarse": ("segment", {"scores": logits[2::4, 2::4]}),
        "many": ("segment", {"scores": logits_of(rough, 12, seed)}),
        "blotchy": ("segment", {"scores": blotchy(seed, 5)[2]}),
        "sigmoid": ("segment", {"scores": gaussian_filter(np.float32(first), 2) * 0.96 + 0.02}),
        "binary": ("segment", {"scores": 255 * first}),
        "mask": ("segment", {"scores": rough}),
        "void": ("segment", {"scores": np.where(np.indices(SHAPE)[0] < 8, np.uint8(255), rough)}),
        "sparse": ("segment", {"scores": np.where(blocks < 0.35, rough, np.uint8(255)), "unknown": 255}),
        "confidence": ("segment", {"scores": rough, "confidence": np.float32(0.6 + 0.35 * blocks)}),
        "regions": ("segment", {"scores": logits, "superpixels": np.int32([truth]), "model": "2-layer"}),
        "scribbles": ("segment", {"scores": strokes_of(truth), "unknown": 255}),
        "model": ("segment", {"scores": "mobilenet"}),
        "multilabel": ("segment", {"scores": np.moveaxis(stack, 0, -1), "kind": "multilabel"}),
        "ids": ("segment_instances", {"masks": rough}),
        "stack": ("segment_instances", {"masks": stack}),
        "exclusive": ("segment_instances", {"masks": rough, "exclusive": True}),
        "boxes": ("segment_instances", {"boxes": boxes_of(truth)}),
        "cut-box": ("cut_out", {"box": box}),
        "cut-grabcut": ("cut_out", {"box": box, "model": "guided"}),
        "cut-click": ("cut_out", {"points": [lost]}),
        "cut-scribbles": ("cut_out", {"scribbles": strokes_of(truth)}),
        "cut-mask": ("cut_out", {"mask": first}),
        "cut-correction": ("cut_out", {"mask": first, "points": [lost]}),
    }[kind]
    return Question(function, image, options)


SCORES = ["scores", "coarse", "many", "blotchy", "regions"]
MASKS = ["binary", "mask", "void", "sparse", "confidence", "scribbles", "volume"]
DENSE = [*SCORES, *MASKS, "sigmoid", "model"]
INSTANCES = ["ids", "stack", "exclusive", "boxes"]
CUTS = ["cut-box", "cut-grabcut", "cut-click", "cut-scribbles", "cut-mask", "cut-correction"]
KINDS = [*DENSE, "multilabel", *INSTANCES, *CUTS]


def arrays_of(result):
    """The labels, and the marginals with their classes last."""
    is_stack = isinstance(result, lsm_seg.Instances)
    return result.labels, np.moveaxis(result.marginals, 0, -1) if is_stack else result.marginals


def written(words, folder="out", name="p"):
    """The labels, marginals and record that a command writes."""
    if words:
        run(*words, "-o", folder)
    labels = min(Path(folder).glob(f"{name}.labels.[np]*"))
    return (
        np.load(labels) if labels.suffix == ".npy" else np.array(Image.open(labels)),
        marginals_in(f"{folder}/{name}"),
        json.loads(Path(f"{folder}/{name}.json").read_bytes()),
    )


def assert_same(first, second):
    for one, other in zip(first[:2], second[:2], strict=True):
        np.testing.assert_array_equal(one, other)
