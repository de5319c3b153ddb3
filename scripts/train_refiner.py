"""Make the weights that ship in the wheel, from the train parts of the mask benchmark.

    python scripts/train_refiner.py MASKS WORK [--steps N] [--generated-only]

It needs the dinov2 and torch extras. A stopped run goes on from WORK.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

SETS = ("ecssd", "bsds", "camvid")
PROBED = ("ecssd", "camvid")
TRAINED_ON = "generated scenes, and the train parts of ECSSD, BSDS500 and CamVid"
STEPS = 36_000
PATCH = 14


def read_part(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    pairs = []
    for path in sorted((folder / "images").iterdir()):
        labels = np.asarray(Image.open(folder / "truth" / f"{path.stem}.png")).astype(np.int16)
        pairs.append((np.asarray(Image.open(path).convert("RGB")), np.where(labels == 255, -1, labels)))
    return pairs


def probe_scores(pairs: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """A real network's errors to learn from: the log-probabilities of a linear probe on DINOv2."""
    import torch
    from sklearn.linear_model import LogisticRegression
    from transformers import Dinov2Model

    network = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    features, targets = [], []
    for picture, labels in pairs:
        columns, rows = (round(side / PATCH) for side in labels.shape[::-1])
        pixels = cv2.resize(picture, (columns * PATCH, rows * PATCH)) / 255
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        with torch.inference_mode():
            tokens = network(torch.from_numpy(pixels).float().permute(2, 0, 1)[None]).last_hidden_state
        features.append(tokens[0, 1:].numpy())
        targets.append(cv2.resize(labels, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT))
    known = np.flatnonzero(np.concatenate(targets, axis=None) >= 0)[::4]
    probe = LogisticRegression(C=0.01, max_iter=100)
    probe.fit(np.concatenate(features)[known], np.concatenate(targets, axis=None)[known])
    return [
        np.log(probe.predict_proba(tokens) + 1e-6).reshape(*target.shape, -1).astype(np.float16)
        for tokens, target in zip(features, targets, strict=True)
    ]


def labelled_pictures(masks: Path, work: Path) -> list:
    from lsm_seg.training.boundary.samples import Labelled

    pictures = []
    for name in SETS:
        pairs, kept, scores = read_part(masks / name / "train"), work / f"{name}-scores.npz", {}
        if name in PROBED:
            if not kept.exists():
                np.savez(kept, *probe_scores(pairs[::2]))
            scores = {2 * index: each for index, each in enumerate(np.load(kept).values())}
        pictures += [Labelled(*pair, scores.get(index)) for index, pair in enumerate(pairs)]
    return pictures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--generated-only", action="store_true")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    pictures = [] if arguments.generated_only else labelled_pictures(arguments.masks, arguments.work)

    from lsm_seg.training.boundary.training import TrainConfig, train_network

    config = TrainConfig(
        arguments.steps, trained_on="generated scenes" if arguments.generated_only else TRAINED_ON
    )
    content = train_network(pictures, config, arguments.work / "refiner.checkpoint.npz", print)
    (arguments.work / "refiner.onnx").write_bytes(content)


if __name__ == "__main__":
    main()
