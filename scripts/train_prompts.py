"""Make the weights that turn prompts into evidence, from the train parts of the mask benchmark.

python scripts/train_prompts.py MASKS lsm_seg/evidence/weights/prompted.npz [--views N]
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from lsm_seg.training.prompted.training import train_border, train_judges


def read_part(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (
            np.asarray(Image.open(path).convert("RGB")),
            np.asarray(Image.open(folder / "truth" / f"{path.stem}.png")),
        )
        for path in sorted((folder / "images").iterdir())
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--views", type=int, default=2000)
    arguments = parser.parse_args()
    objects, regions = (read_part(arguments.masks / name / "train") for name in ("ecssd", "bsds"))
    border = train_border(objects[:100] + regions[:100], np.random.default_rng(0))
    train_judges(objects + regions, border, arguments.views, 0, print).save(arguments.weights)


if __name__ == "__main__":
    main()
