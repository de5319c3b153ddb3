"""A window of a file equals that part of what the format's own library reads."""

import nibabel
import numpy as np
import pytest
import tifffile

from lsm_seg.data import windows
from lsm_seg.formats.registry import decode
from lsm_seg.formats.tiff_windows import series_window
from tests.scenes import refused

RANDOM = np.random.default_rng(0)


def some_windows(shape):
    yield tuple(slice(0, size) for size in shape)
    for _ in range(4):
        yield tuple(slice(*sorted(RANDOM.choice(size + 1, 2, replace=False).tolist())) for size in shape)


@pytest.mark.parametrize(
    "storage", [{}, {"byteorder": ">"}, {"tile": (16, 32)}, {"rowsperstrip": 7}], ids=str
)
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((40, 70), {}),
        ((40, 70, 1), {}),
        ((40, 70, 3), {"photometric": "rgb"}),
        ((3, 40, 70), {"photometric": "rgb", "planarconfig": "separate"}),
        ((5, 2, 40, 70), {"photometric": "minisblack"}),
    ],
)
def test_a_tiff(tmp_path, shape, layout, storage):
    array = RANDOM.integers(0, 4000, shape).astype(np.uint16)
    packing = {"compression": "lzw", "predictor": True} if {"tile", "rowsperstrip"} & {*storage} else {}
    tifffile.imwrite(tmp_path / "a.tif", array, **layout, **storage, **packing)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        for window in some_windows(shape):
            np.testing.assert_array_equal(series_window(file, file.series[0], window), array[window])


@pytest.mark.parametrize("name", ["c.npy", "fortran.npy", "a.nii", "a.nii.gz"])
def test_an_array(tmp_path, name):
    array = RANDOM.normal(size=(6, 9, 7, 3)).astype(">f4")
    if "nii" in name:
        nibabel.Nifti1Image(array, np.eye(4)).to_filename(tmp_path / name)
    else:
        np.save(tmp_path / name, np.asfortranarray(array) if "fortran" in name else array)
    for window in some_windows(array.shape):
        part = decode(tmp_path / name, "scores", window=window)
        np.testing.assert_array_equal(part.array, array[window])
        assert part.header.shape == array.shape


def test_a_file_that_is_cut_short_is_named(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((9, 9)))
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-4])
    with refused(r"a\.npy: is cut short"):
        decode(tmp_path / "a.npy", "scores", window=(slice(5, 9), slice(5, 9)))


@pytest.mark.parametrize("room", [1, 4, 13, 70, 1000])
def test_bands_follow_one_another(monkeypatch, room):
    monkeypatch.setattr(windows, "BAND_BYTES", room)
    array = np.arange(5 * 6 * 5).reshape(5, 6, 5)
    parts = [array[band].ravel() for band in windows.bands(array.shape, 1)]
    assert max(map(len, parts)) <= room
    np.testing.assert_array_equal(np.concatenate(parts), array.ravel())
