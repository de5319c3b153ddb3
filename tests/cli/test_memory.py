"""The estimate of memory against the real peak, for scores that leave every pixel and class in doubt."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
# A child's ru_maxrss starts from its parent's, but this does not.
MEASURED = """
import atexit, pathlib, re
from lsm_seg.cli.main import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s+(\\d+)", status.read_text())[1]))
main()
"""


def peak_and_record(folder, classes, side, *options, blotchy=False):
    """The classes follow the colours, so that the regions act as well as the edges."""
    image, random = cv2.resize(data.astronaut(), (side, side)), np.random.default_rng(0)
    centres = np.float32(image.reshape(-1, 3)[random.integers(side**2, size=min(classes, 8))])
    labels = np.linalg.norm(cv2.GaussianBlur(image, (0, 0), 2)[:, :, None] - centres, axis=-1).argmin(axis=-1)
    noise = random.normal(0, 0.3, (side, side, classes))
    if blotchy:
        logits = 10 * np.eye(classes)[labels] + 200 * gaussian_filter(noise, (3, 3, 0))
    else:
        logits = np.eye(classes)[labels] * (np.log(classes) + 0.5) + noise
        # None is merged.
        logits.reshape(-1, classes)[5 * np.arange(classes), range(classes)] = np.log(classes / 4)
    Image.fromarray(image).save(folder / "p.png")
    np.save(folder / "s.npy", logits)
    words = ["infer", "p.png", "--unary", "s.npy", "--no-cache", "--max-iter", "2", *options]
    for _ in range(2):  # The compiler's own memory is no part of the promise.
        done = subprocess.run(
            [sys.executable, "-c", MEASURED, *words, "--force"],
            cwd=folder,
            capture_output=True,
            text=True,
            check=True,
        )
        if "Compiling" not in done.stderr:
            break
    return 1024 * int(done.stdout.split()[-1]), json.loads((folder / "out/p.json").read_bytes())


@pytest.mark.parametrize(
    ("classes", "side", "model"),
    [(2, 1000, "auto"), (4, 700, "auto"), (21, 400, "auto"), (150, 200, "refine"), (1000, 80, "auto")],
)
def test_the_estimate_is_above_the_peak_but_not_far(tmp_path, classes, side, model):
    peak, record = peak_and_record(tmp_path, classes, side, "--model", model)
    assert peak < record["estimated_bytes"] < 2 * peak and "tiles" not in record


def test_the_estimate_has_room_for_blotch_layers(tmp_path):
    peak, record = peak_and_record(tmp_path, 5, 600, blotchy=True)
    chosen = record["chosen"]
    assert (
        chosen["temperature"] > 2
        and chosen["region_strength"] > 0.5
        and chosen["doubtful_pixels"] > 600**2 / 2
    )
    assert peak < record["estimated_bytes"]


@pytest.mark.parametrize(("classes", "side"), [(150, 200), (1000, 96)])
def test_tiles_stay_within_the_limit(tmp_path, classes, side):
    peak, record = peak_and_record(tmp_path, classes, side, "--max-memory", "0.7")
    assert peak < 0.7e9 and record["tiles"]["count"] > 1
