"""Inputs that could be misread, from the command to its files."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio import Affine

from lsm_seg import segment, segment_instances
from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.read.lazy import LazyRaster, LazyScores
from lsm_seg.formats.load import read_raster
from lsm_seg.formats.registry import decode
from tests.scenes import discs, iou, refused, run

IMAGE, TRUTH, ROUGH = discs()
PLACE = {"crs": "EPSG:32633", "transform": Affine(10, 0, 5e5, 0, -10, 4e6)}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("images", "masks"):
        Path(name).mkdir()


def save_map(name, bands, mask=None, scale=1, **profile):
    count, height, width = bands.shape
    with rasterio.open(
        name, "w", "GTiff", width, height, count, dtype=bands.dtype, **PLACE, **profile
    ) as file:
        file.write(bands)
        file.scales = [scale] * count
        if mask is not None:
            file.write_mask(mask)


def test_every_output_of_a_map_keeps_its_place_and_its_panel_shows():
    valid = np.indices(TRUTH.shape[1:])[1] < 138
    save_map("geo.tif", np.moveaxis(IMAGE, -1, 0).astype(np.uint16) * 4 + 5000, valid)
    save_map("mask.tif", np.tensordot([1, 2, 0], ROUGH, 1).astype(np.uint8)[None], nodata=0)
    run("infer geo.tif --unary mask.tif --outputs labels,marginals,entropy,panel,cutout")
    found = {}
    for name in ("labels", "marginals", "entropy", "cutout"):
        with rasterio.open(f"out/geo.{name}.tif") as file:
            assert (file.crs, file.transform) == (PLACE["crs"], PLACE["transform"])
            found[name], gaps = file.read(), file.dataset_mask() == 0
        assert gaps[~valid].all() and (name == "cutout" or not gaps[valid].any())
    marginals = np.load("out/geo.marginals.npy")[valid]
    np.testing.assert_array_equal(found["marginals"][:, valid].T, marginals)
    entropy = -(marginals * np.log(marginals + 1e-30)).sum(axis=1)
    np.testing.assert_allclose(found["entropy"][0, valid], entropy, atol=1e-4)
    assert min(iou(found["labels"][0] == value, TRUTH[value - 1]) for value in (1, 2)) > 0.85
    assert np.ptp(np.asarray(Image.open("out/geo.panel.png"))[30:120, 20:320]) > 200
    assert "Skipped 1" in run("infer geo.tif --unary mask.tif --outputs labels").output
    Path("mask.tif.aux.xml").write_text("<PAMDataset></PAMDataset>")
    assert "Skipped" not in run("infer geo.tif --unary mask.tif --outputs labels").output


@pytest.mark.parametrize("shape", [(12, 10, 8), (12, 10, 12)])
def test_nnunet_scores_lie_on_their_scan(shape):
    truth = np.zeros(shape, np.uint8)
    truth[1:5, 2:8, 4:7] = 1
    affine = np.diag([1, 2, 3, 1])
    nibabel.Nifti1Image(truth * np.int16(100), affine).to_filename("ct.nii.gz")
    np.savez("ct.npz", probabilities=0.1 + 0.8 * np.array([truth.T == 0, truth.T]))
    command = "infer ct.nii.gz --unary ct.npz --model unary --outputs labels,marginals"
    if shape[0] == shape[2]:
        assert "--layout cwhd" in run(command, status=1).output
        Path("ct.pkl").touch()
    run(command)
    np.testing.assert_array_equal(nibabel.load("out/ct.labels.nii.gz").dataobj, truth)
    marginals = nibabel.load("out/ct.marginals.nii.gz")
    np.testing.assert_allclose(marginals.dataobj[..., 1], 0.1 + 0.8 * truth, atol=1e-4)
    np.testing.assert_array_equal(marginals.affine, affine)


@pytest.mark.parametrize("colours", [None, np.uint8([[0, 0, 0], [0, 90, 0], [200, 0, 0]])])
def test_a_channel_means_one_class_throughout_a_batch(colours):
    for value in range(3):
        mask = ROUGH[0] * np.uint8(value)
        Image.fromarray(IMAGE).save(f"images/{value}.png")
        Image.fromarray(mask if colours is None else colours[mask]).save(f"masks/{value}.png")
    run("infer images --unary masks --model pair --outputs labels,marginals")
    run("infer images/2.png --unary masks/2.png --model pair --outputs marginals -o alone")
    for value in range(3):
        marginals, labels = np.load(f"out/{value}.marginals.npy"), Image.open(f"out/{value}.labels.png")
        assert marginals.shape[-1] == len(json.loads(Path(f"out/{value}.json").read_text())["classes"]) == 3
        assert marginals[24, 24].argmax() == labels.getpixel((24, 24)) == value
        np.testing.assert_allclose(marginals.sum(axis=-1), 1, atol=1e-5)
    np.testing.assert_array_equal(marginals[..., ::2], np.load("alone/2.marginals.npy"))


def test_instance_0_on_a_negative_background_keeps_its_id():
    ids = np.select(ROUGH, [0, 1, 7], -1)
    found = segment_instances(IMAGE, ids, model="unary")
    assert found.ids == (0, 1, 7)
    np.testing.assert_array_equal(found.labels, ids)
    ignored = np.select(ROUGH, [-1, 1, 7], 0)
    assert segment_instances(IMAGE, ignored, model="unary").ids == (1, 7)


def test_unlike_images_are_no_volume():
    greys = np.array([np.roll(IMAGE[..., 0], 24 * (n % 2), axis=1) for n in range(6)])
    scores = np.stack([greys < 150, greys >= 150], axis=-1) * 0.8 + 0.1
    with refused("segment_batch"):
        segment(greys, scores, model="unary")
    assert segment(greys, scores, model="unary", spacing=(1, 1, 1)).labels.shape == greys.shape


def test_an_object_in_one_frame_of_a_time_series_stays():
    frames, masks = np.repeat(IMAGE[None, :, :48, 0], 5, axis=0), np.zeros((5, 48, 48), np.uint8)
    masks[2] = TRUTH[0, :, :48]
    tifffile.imwrite("a.ome.tif", frames, metadata={"axes": "TYX"})
    tifffile.imwrite("m.tif", masks)
    for model in ("auto", "refine"):
        run(f"infer a.ome.tif --unary m.tif --model {model} --outputs labels")
        assert iou(np.load("out/a.ome.labels.npy") > 0, masks > 0) > 0.95


def test_a_folder_of_yolo_files_serves_one_task():
    square, free = (
        "0 0.08 0.27 0.24 0.27 0.24 0.75 0.08 0.75\n",
        "0 0.08 0.5 0.16 0.27 0.24 0.5 0.2 0.7 0.1 0.7\n",
    )
    for number in range(3):
        Image.fromarray(IMAGE).save(f"images/{number}.png")
        Path(f"masks/{number}.txt").write_text(square if number else free)
    said = run("infer images --unary masks --model pair", status=1).output
    assert "oriented boxes" in said and "--unary-kind instances" in said and not Path("out/0.txt").exists()
    run("infer images --unary masks --model unary --to coco -o boxes")
    assert len(json.loads(Path("boxes/annotations.coco.json").read_bytes())["annotations"]) == 3
    run("infer images --unary masks --unary-kind instances")
    assert len(Path("out/1.txt").read_text().split()) > 9


ROWS, COLUMNS = np.indices((700, 900))
RADIUS = np.hypot(ROWS - 300, COLUMNS - 350)
OBJECTS = np.uint8((RADIUS < 150) + 2 * (np.hypot(ROWS - 500, COLUMNS - 700) < 90))
STRAY = np.uint8(np.where(ROWS + COLUMNS == 0, 1, 255 * (RADIUS < 150)))


@pytest.mark.parametrize("storage", [{"tiled": True}, {"blockysize": 700}], ids=["tiles", "one strip"])
@pytest.mark.parametrize(
    ("bands", "declared"),
    [
        (STRAY, {}),
        (np.where(abs(RADIUS - 150) < 3, np.uint8(255), OBJECTS), {}),
        (np.uint8(np.clip(150 - RADIUS, 0, 12) * 9), {}),
        (OBJECTS, {"nodata": 0}),
        (np.where(OBJECTS, OBJECTS, np.int16(-9999)), {"nodata": -9999}),
        (OBJECTS, {"mask": COLUMNS < 850}),
        (np.uint16(np.clip(160 - RADIUS, 1, 19) * 500), {"scale": 1e-4, "mask": ROWS > 9}),
        (np.uint8([OBJECTS == 1, OBJECTS == 2]), {}),
    ],
)
def test_windows_are_read_as_the_whole_is(bands, declared, storage, monkeypatch):
    monkeypatch.setattr("lsm_seg.engine.read.lazy_file._LARGEST_BLOCK_SIDE", 512)
    path, window = Path("a.tif"), np.s_[0:400, 300:900]
    save_map(path, bands.reshape(-1, 700, 900), compress="deflate", **declared, **storage)
    whole = interpret_scores(decode(path, ""), (700, 900), ScoreOptions())
    part = LazyScores.open(path, (700, 900), ScoreOptions(), Path("scores.npy"), 1e9).window(window)
    image = LazyRaster.open(path, None, None, None, Path("image.npy"), 1e9).window(window)
    assert part.classes == whole.classes and part.reading == whole.reading
    np.testing.assert_array_equal(part.values, whole.window(window).values)
    np.testing.assert_array_equal(part.valid, whole.window(window).valid)
    np.testing.assert_array_equal(image.valid, read_raster(path).window(window).valid)
