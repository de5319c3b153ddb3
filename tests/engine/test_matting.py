import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from lsm_seg.engine.result import matting
from lsm_seg.engine.result.matting import solve_alpha
from tests.scenes import run

RED, GREEN = np.array([220, 40, 30]), np.array([30, 200, 60])
RADII = np.hypot(*np.indices((120, 240)) - 60)
ANGLES = np.arctan2(*np.indices((120, 240)) - 60)
# A disc whose rim fades out in strands, on a ground that shades off.
ALPHA = np.clip((38 + 2 * np.sin(60 * ANGLES) - RADII) / 8 + 0.5, 0, 1)
GROUND = GREEN + np.linspace(-20, 20, 120)[:, None, None]
PICTURE = np.rint(ALPHA[..., None] * RED + (1 - ALPHA[..., None]) * GROUND).astype(np.uint8)
TRIMAP = np.uint8(np.select([RADII < 30, RADII < 46], [255, 128]))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cutout(mask, options="", picture=PICTURE, **saving):
    Image.fromarray(picture).save("p.png", **saving)
    Image.fromarray(np.uint8(mask)).save("m.png")
    run(f"infer p.png --unary m.png --outputs cutout --threads 1 --force {options}")
    return np.asarray(Image.open("out/p.cutout.png")), json.loads(Path("out/p.json").read_text())["matte"]


def test_the_solver_minimises_the_papers_cost():
    random = np.random.default_rng(0)
    picture, prior = random.integers(0, 256, (6, 7, 3), np.uint8), random.uniform(0.3, 0.7, (6, 7))
    unknown, index, laplacian = random.random((6, 7)) < 0.7, np.arange(42).reshape(6, 7), np.zeros((42, 42))
    for row, column in np.ndindex(4, 5):
        own = index[row : row + 3, column : column + 3].ravel()
        colours = picture.reshape(-1, 3)[own] / 255
        colours -= colours.mean(axis=0)
        inverse = np.linalg.inv(colours.T @ colours / 9 + 1e-6 / 9 * np.eye(3))
        laplacian[np.ix_(own, own)] += np.eye(9) - (1 + colours @ inverse @ colours.T) / 9
    weights = np.where(unknown, 0.01, 1e9).ravel()
    exact = np.linalg.solve(laplacian + np.diag(weights), weights * prior.ravel())
    assert np.abs(solve_alpha(picture, prior, unknown, 0.01).ravel() - exact.clip(0, 1)).max() < 0.005


@pytest.mark.parametrize("size", ["whole", "tiles", "large"])
@pytest.mark.parametrize(
    ("mask", "options", "method", "error"),
    [
        (np.rint(255 * ALPHA), "", "given", 0.002),
        (TRIMAP, "", "trimap", 0.04),
        (TRIMAP, "--unknown 128", "trimap", 0.04),
        (255 * (RADII < 38), "", "outline", 0.2),
        (cv2.GaussianBlur(255.0 * (RADII < 38), (0, 0), 2), "", "outline", 0.12),
    ],
    ids=["matte", "trimap", "unknown", "hard", "blurred"],
)
def test_a_known_mix_is_taken_apart(mask, options, method, error, size, monkeypatch):
    if size == "large":
        monkeypatch.setattr(matting, "_MOST_PIXELS", 80 * 160)
        monkeypatch.setattr(matting, "_BLOCK", (64, 64))
    rgba, used = cutout(mask, options + " --max-memory 0.3035" * (size == "tiles"))
    mixed = (ALPHA > 0) & (ALPHA < 1)
    assert used == method and np.abs(rgba[..., 3] / 255 - ALPHA)[mixed].mean() < error
    assert np.abs(rgba[rgba[..., 3] > 64, :3] - RED).mean() < 8 and not rgba[:5].any()
    np.testing.assert_array_equal(rgba[45:75, 45:75], np.dstack([PICTURE, 255 * ALPHA])[45:75, 45:75])


def test_a_busy_ground_leaves_no_haze_and_the_profile_is_kept():
    picture, inside = (
        np.random.default_rng(0).integers(0, 256, (80, 360, 3), np.uint8),
        np.zeros((80, 360), bool),
    )
    inside[20:60, 20:60] = True
    picture[inside] = RED
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for options in ("", "--max-memory 0.3035"):
        alpha = cutout(inside, options, picture, icc_profile=profile)[0][..., 3]
        assert alpha[12:17, 20:60].mean() < 5 and alpha[23:57, 23:57].min() == 255
        assert Image.open("out/p.cutout.png").info["icc_profile"] == profile
