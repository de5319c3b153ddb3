"""Time and peak memory of a whole `lsm-seg infer` process on large images. Run it on an idle machine.

    python scripts/measure_sizes.py [OPTIONS OF infer]

The image is a photograph from scikit-image, enlarged and given sensor noise. The scores are float32 logits
at full resolution: blurred colour clusters plus smooth noise, so that they cross the image's edges and
nothing ties. All outputs are written and no cache is used. Needs Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple


class Case(NamedTuple):
    height: int
    width: int
    classes: int
    most_seconds: float
    most_gigabytes: float


CASES = (Case(2448, 3264, 2, 30, 2), Case(1224, 1632, 21, 60, 4))


def write_inputs(folder: Path, height: int, width: int, classes: int) -> None:
    import cv2
    import numpy as np
    from PIL import Image
    from skimage.data import astronaut
    from sklearn.cluster import KMeans

    random = np.random.default_rng(0)
    photo = astronaut()[:384].astype(np.float32)
    image = cv2.resize(photo, (width, height), interpolation=cv2.INTER_CUBIC)
    image += 3 * random.standard_normal(image.shape, np.float32)
    Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(folder / "photo.jpg", quality=92)

    coarse = cv2.resize(photo, (32, 24), interpolation=cv2.INTER_AREA)
    clusters = KMeans(classes, random_state=0).fit_predict(coarse.reshape(-1, 3)).reshape(24, 32)
    logits = (6 * np.eye(classes)[clusters] + random.normal(size=(24, 32, classes))).astype(np.float32)
    np.save(folder / "logits.npy", cv2.resize(logits - 1, (width, height), interpolation=cv2.INTER_CUBIC))


def infer(folder: Path, options: list[str], status: int = 0) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one process."""
    command = ["infer", "photo.jpg", "--unary", "logits.npy", "--no-cache", "--force", *options]
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "lsm_seg", *command],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if status else None,
    ) as process:
        _, ending, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        sys.exit(f"lsm-seg {' '.join(command)} did not exit with {status}")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shrink", type=int, default=1, help="divide each side by this, for a quick trial")
    arguments, options = parser.parse_known_args()
    print("| Image | Classes | Model | Time | Peak memory | Estimate | Gap a pixel | Refused in | Target |")
    print("|---" * 9 + "|")
    # A child's peak counts its parent's, so the inputs are made in another process.
    with TemporaryDirectory() as name, ProcessPoolExecutor(1) as maker:
        folder = Path(name)
        for case in CASES:
            height, width = case.height // arguments.shrink, case.width // arguments.shrink
            maker.submit(write_inputs, folder, 480, 640, case.classes).result()
            infer(folder, options)  # Compiles the kernels.
            maker.submit(write_inputs, folder, height, width, case.classes).result()
            refusal, _ = infer(folder, [*options, "--max-memory", "0.1"], status=1)
            seconds, gigabytes = infer(folder, options)
            record = json.loads((folder / "out" / "photo.json").read_text())
            met = record["converged"] and seconds <= case.most_seconds and gigabytes <= case.most_gigabytes
            cells = (
                f"{height}×{width}",
                str(case.classes),
                f"`{record['settings']['model']}`",
                f"{seconds:.1f} s",
                f"{gigabytes:.2f} GB",
                f"{record['estimated_bytes'] / 1e9:.2f} GB",
                f"{record['gap'] / (height * width):.1e}",
                f"{refusal:.1f} s",
                f"{case.most_seconds} s, {case.most_gigabytes} GB: {'met' if met else 'missed'}",
            )
            print(f"| {' | '.join(cells)} |", flush=True)
            print(f"{record['iterations']} iterations; seconds: {record['seconds']}", file=sys.stderr)


if __name__ == "__main__":
    main()
