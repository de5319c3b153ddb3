"""Scans and maps come back in their own format, as nibabel and rasterio read them."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from rasterio import Affine

from lsm_seg.formats.load import read_raster
from tests.scenes import run, scene

AFFINE = np.array([[0, -0.8, 0, 90], [0.8, 0, 0.1, -126], [0, 0, 2.5, -72], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("scans", "masks", "truth"):
        (tmp_path / name).mkdir()


def save_scan(name="ct.nii.gz"):
    """A bright box in Hounsfield units, its truth, and a mask with one wrong voxel."""
    truth = np.zeros((20, 24, 10), np.uint8)
    truth[5:14, 4:17, 2:7] = 3
    noise = np.random.default_rng(0).integers(-9, 10, truth.shape)
    scan = nibabel.Nifti1Image((truth.astype(np.int16) * 100 - 200 + noise).astype(np.int16), AFFINE)
    scan.set_qform(np.diag([0.8, 0.8, 2.5, 1]), "scanner")
    scan.to_filename(f"scans/{name}")
    nibabel.Nifti1Image(truth, AFFINE).to_filename(f"truth/{name}")
    mask = truth.astype(np.float32)
    mask[1, 1, 1] = 3
    nibabel.Nifti1Image(mask[..., None], AFFINE).to_filename(f"masks/{name}")
    return truth


@pytest.mark.parametrize("name", ["ct.nii.gz", "ct.nii"])
def test_a_scans_labels_have_both_of_its_transforms(tmp_path, name):
    truth = save_scan(name)
    run("infer scans --unary masks --model pair -o scans")
    scan, labels = nibabel.load(f"scans/{name}"), nibabel.load("scans/ct.labels.nii.gz")
    np.testing.assert_array_equal(np.asarray(labels.dataobj), truth, strict=True)
    for written in (labels, nibabel.load("scans/ct.entropy.nii.gz")):
        for transform in ("get_qform", "get_sform"):
            np.testing.assert_equal(getattr(written, transform)(True), getattr(scan, transform)(True))
        assert written.header.get_zooms() == scan.header.get_zooms()
    assert np.load("scans/ct.marginals.npy").shape == (*truth.shape, 2)
    assert "Skipped 1" in run("infer scans --unary masks --model pair -o scans").output


def test_scans_are_evaluated_by_their_names(tmp_path):
    save_scan()
    run("evaluate --images scans --truth truth --unary masks --model pair --trimap 1 -o out")
    assert "\npair,ct,all,1.0," in (tmp_path / "out/images.csv").read_text()


@pytest.mark.parametrize(
    ("folder", "change", "fault"),
    [
        ("masks", lambda scan: nibabel.Nifti1Image(scan.dataobj, scan.slicer[3:].affine), "up to 3 pixels"),
        ("masks", lambda scan: scan.slicer[::2, ::2], "it is 10×12×10, and the image 20×24×10"),
        ("truth", lambda scan: nibabel.Nifti1Image(scan.dataobj, np.eye(4)), "affine"),
    ],
)
def test_labels_on_another_grid_are_refused_by_name(folder, change, fault):
    change(nibabel.Nifti1Image(save_scan(), AFFINE)).to_filename(f"{folder}/ct.nii.gz")
    command = "infer scans" if folder == "masks" else "evaluate --images scans --truth truth"
    said = run(f"{command} --unary masks --model pair -o out", status=1).output
    assert f"{folder}/ct.nii.gz: is on another grid" in said
    assert fault in said


def test_the_spacing_comes_from_the_header():
    save_scan()
    assert read_raster(Path("scans/ct.nii.gz")).spacing == (0.8, 0.8, 2.5)
    stack = np.zeros((6, 2, 8, 9), np.uint16)
    notes = {"axes": "ZCYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite("a.tif", stack, imagej=True, resolution=(4, 2), metadata=notes)
    sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    tifffile.imwrite("a.ome.tif", stack, metadata={"axes": "ZCYX", **sizes})
    assert read_raster(Path("a.tif")).spacing == read_raster(Path("a.ome.tif")).spacing == (2, 0.5, 0.25)
    tifffile.imwrite("printed.tif", stack[:, 0], imagej=True, resolution=(72, 72), metadata={"axes": "ZYX"})
    assert len(set(read_raster(Path("printed.tif")).spacing)) == 1
    assert read_raster(Path("printed.tif"), volume=False).spacing == (0.01388889,) * 2


def save_map(name, bands, point=False, **profile):
    count, height, width = bands.shape
    profile = {"crs": "EPSG:32633", "transform": Affine(10, 0, 5e5, 0, -10, 4e6), **profile}
    with rasterio.open(name, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as file:
        file.write(bands)
        file.update_tags(AREA_OR_POINT="Point" if point else "Area")


@pytest.mark.parametrize(
    ("dtype", "declared", "written", "profile"),
    [
        ("uint8", None, None, {"tiled": True, "compress": "lzw", "point": True}),
        ("uint8", 0, 255, {"transform": Affine(8, 6, 5e5, 6, -8, 4e6)}),
        ("int16", -9999, -9999, {"endianness": "big"}),
        ("float32", np.nan, 255, {"crs": "+proj=laea +lat_0=10 +lon_0=20 +ellps=GRS80"}),
    ],
)
def test_a_maps_labels_lie_where_it_does(dtype, declared, written, profile):
    image, truth, _ = scene()
    bands, expected = np.moveaxis(image, -1, 0).astype(dtype), truth.astype(int)
    if declared is not None:
        bands[:, :5], expected[:5] = declared, written
    save_map("geo.tif", bands, nodata=declared, **profile)
    save_map("mask.tif", truth[None], **profile | {"point": False})
    run("infer geo.tif --unary mask.tif --model pair --outputs labels -o out")
    with rasterio.open("geo.tif") as given, rasterio.open("out/geo.labels.tif") as labels:
        assert (labels.crs, labels.transform, labels.nodata) == (given.crs, given.transform, written)
        assert labels.profile["tiled"]
        assert labels.compression
        np.testing.assert_array_equal(labels.read(1), expected)
    assert Path("out/geo.labels.png").exists()


def test_a_maps_mask_may_be_coarser_but_not_elsewhere():
    image, truth, _ = scene()
    save_map("geo.tif", np.moveaxis(image, -1, 0))
    save_map("coarse.tif", truth[None, ::4, ::4], transform=Affine(40, 0, 5e5, 0, -40, 4e6))
    save_map("shifted.tif", truth[None], transform=Affine(10, 0, 5e5 + 30, 0, -10, 4e6))
    save_map("zone.tif", truth[None], crs="EPSG:32634")
    run("infer geo.tif --unary coarse.tif --model unary --outputs labels")
    assert "up to 3 pixels" in run("infer geo.tif --unary shifted.tif", status=1).output
    assert "it is in EPSG:32634" in run("infer geo.tif --unary zone.tif", status=1).output
