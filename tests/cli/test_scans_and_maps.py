"""Scans and maps come back in their own format, as nibabel and rasterio read them."""

import nibabel
import numpy as np
import pytest

from tests.scenes import run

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
