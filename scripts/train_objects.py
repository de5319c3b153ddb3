"""Train the object network. The wheel has the result as objects.onnx.

    python scripts/train_objects.py MASKS DUTS WORK [--steps N]

MASKS is the mask benchmark, of which only train parts are read. DUTS holds DUTS-TR and DUTS-TE.
It needs the torch extra, and a system that can fork. A stopped run goes on from WORK.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from object_network.crops import TrainingSet
from object_network.training import exported, train_objects
from object_network.trunk import WEIGHTS

STEPS, BATCH = 43_000, 10
TRAINED_ON = (
    f"{WEIGHTS} (Apache-2.0; ImageNet); then DUTS, generated scenes, and the train parts of ECSSD, BSDS500, "
    "CamVid and the 2018 Data Science Bowl"
)
LEFT_OUT = "n04557648_94"  # It is close to an image of the benchmark.


def pairs(images: Path, truth: Path) -> list[tuple[Path, Path]]:
    return [(path, truth / f"{path.stem}.png") for path in sorted(images.iterdir()) if path.stem != LEFT_OUT]


def training_sets(masks: Path, duts: Path) -> list[TrainingSet]:
    def part(name: str) -> list[tuple[Path, Path]]:
        return pairs(masks / name / "train" / "images", masks / name / "train" / "truth")

    halves = [
        pairs(duts / name / f"{name}-Image", duts / name / f"{name}-Mask") for name in ("DUTS-TR", "DUTS-TE")
    ]
    return [
        TrainingSet(halves[0] + halves[1], 0.83, salient=True),
        TrainingSet(part("ecssd"), 0.05, salient=True),
        TrainingSet(part("bsds"), 0.065),
        TrainingSet(part("camvid"), 0.035),
        TrainingSet(part("nuclei"), 0.02),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("masks", "duts", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--batch", type=int, default=BATCH, help="crops in a step")
    arguments = parser.parse_args()
    sets = training_sets(arguments.masks, arguments.duts)
    recent, started = [], time.monotonic()

    def report(step: int, *ious: float) -> None:
        recent.append(ious)
        if step % 150 == 0:
            means, seconds = np.round(100 * np.mean(recent[-150:], axis=0), 1), time.monotonic() - started
            print(f"step {step}, {seconds:.0f} s: IoU of input, result, prompts, subject {means}", flush=True)

    checkpoint = arguments.work / "objects.checkpoint.npz"
    network = train_objects(sets, arguments.steps, arguments.batch, checkpoint, report)
    notes = {"steps": str(arguments.steps), "trained_on": TRAINED_ON}
    (arguments.work / "objects.onnx").write_bytes(exported(network, notes))


if __name__ == "__main__":
    main()
