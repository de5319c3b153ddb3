"""An image above the memory limit is solved in tiles, and comes out as it would whole."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from lsm_seg.engine.split.tiling import TileStore
from tests.scenes import run

SMALL = "--max-memory 0.322"


def blobs(shape, seed=0):
    """An image of three kinds of blob, and logits that are a few pixels off."""
    random = np.random.default_rng(seed)
    fields = np.dstack([cv2.resize(random.normal(size=(5, 6)), shape[::-1], None, 0, 0, 2) for _ in range(3)])
    colours = np.array([[90, 140, 230], [40, 160, 50], [210, 40, 30]])
    image = colours[fields.argmax(axis=2)] + random.integers(-6, 7, (*shape, 3))
    return image.astype(np.uint8), np.roll(12 * fields, (2, -3), (0, 1)).astype(np.float32)


@pytest.fixture(autouse=True)
def large(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, logits = blobs((384, 512))
    tifffile.imwrite("map.tif", image, tile=(128, 128))
    np.save("logits.npy", logits)
    np.save("coarse.npy", logits[4::8, 4::8])
    Image.fromarray(np.uint8(255 * (logits.argmax(axis=2) == 1))).save("mask.png")


def labels(folder):
    return np.asarray(Image.open(f"{folder}/map.labels.png"))


def record(folder):
    return json.loads(Path(folder, "map.json").read_bytes())


@pytest.mark.parametrize("given", ["logits.npy", "coarse.npy", "mask.png", "logits.npy --model pair"])
def test_tiles_agree_with_the_whole(given):
    run(f"infer map.tif --unary {given} -o whole")
    limit = SMALL if given == "mask.png" else "--max-memory 0.338"
    assert "each with a certificate" in run(f"infer map.tif --unary {given} {limit} -o tiled").output
    whole, tiled = record("whole"), record("tiled")
    assert tiled["tiles"]["count"] > 1 and "tiles" not in whole
    assert (labels("tiled") == labels("whole")).mean() > 0.999
    assert np.abs(np.load("tiled/map.marginals.npy") - np.load("whole/map.marginals.npy")).mean() < 2e-3
    assert np.array_equal(tifffile.imread("tiled/map.labels.tif"), labels("tiled"))
    assert tiled["chosen"].get("roughness") == pytest.approx(whole["chosen"].get("roughness"), abs=0.1)
    assert tiled["changed"] == pytest.approx(whole["changed"], abs=1e-3)
    assert [each["pixels"] for each in tiled["classes"]] == np.unique(labels("tiled"), return_counts=True)[
        1
    ].tolist()
    assert tiled["upper_bound"] is None and tiled["tiles"]["largest_gap_a_pixel"] <= 1e-3
    assert Image.open("tiled/map.panel.png").size == Image.open("whole/map.panel.png").size
    assert [path.name for path in Path("tiled").glob(".*")] == [".lsm-locks"]


def test_a_volume_is_tiled():
    image, logits = blobs((96, 96))
    np.save("map.npy", np.repeat(image[None, ..., 0], 24, axis=0))
    np.save("mask.npy", np.repeat(logits.argmax(axis=2)[None], 24, axis=0).astype(np.uint8))
    for options in ("-o whole", "--max-memory 0.335 -o tiled"):
        run(f"infer map.npy --unary mask.npy --spacing 1,1,1 {options}")
    assert record("tiled")["tiles"]["count"] > 1
    assert (np.load("tiled/map.labels.npy") == np.load("whole/map.labels.npy")).mean() > 0.995


def test_a_stopped_run_keeps_its_finished_tiles(monkeypatch):
    command, put, done = f"infer map.tif --unary mask.png {SMALL} --threads 1", TileStore.put, []

    def fail_on_the_second(*arguments):
        if done:
            raise OSError("No space left on device")
        done.append(put(*arguments))
        return done[0]

    with monkeypatch.context() as patch:
        patch.setattr(TileStore, "put", fail_on_the_second)
        assert "No space left" in run(command, status=1).output
    assert not Path("out/map.json").exists()
    run(command)
    run(f"{command} -o afresh")
    assert (record("out")["tiles"]["resumed"], record("afresh")["tiles"]["resumed"]) == (1, 0)
    assert np.array_equal(labels("out"), labels("afresh"))


def test_tiles_spread_over_a_cluster():
    distributed = pytest.importorskip("distributed")
    command = f"infer map.tif --unary mask.png {SMALL}"
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
    ) as cluster:
        run(f"{command} --scheduler {cluster.scheduler_address} -o cluster")
        assert cluster.workers[0].state.executed_count == record("cluster")["tiles"]["count"]
    run(f"{command} -o local")
    assert np.array_equal(labels("cluster"), labels("local"))


def test_gaps_stay_gaps():
    image = tifffile.imread("map.tif").astype(np.float32)
    image[:40, :50] = np.nan
    tifffile.imwrite("map.tif", image, tile=(128, 128), photometric="rgb")
    run(f"infer map.tif --unary mask.png {SMALL}")
    written = tifffile.imread("out/map.labels.tif")
    assert np.array_equal(written == written[0, 0], np.isnan(image[..., 0]))
