"""What a map, a microscope's file or a scan declares, against the libraries that write them."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio import Affine
from rasterio.control import GroundControlPoint

from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.formats.geotiff import write_tiled
from lsm_seg.formats.load import read_raster, regridding_of
from lsm_seg.formats.registry import decode, look
from tests.scenes import refused, scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
IMAGE, TRUTH, _ = scene()
BANDS, BOX = np.moveaxis(IMAGE, -1, 0), TRUTH == 2
VALID = np.indices(TRUTH.shape)[1] < 55
PLACE = {"crs": "EPSG:32633", "transform": Affine(10, 0, 5e5, 0, -10, 4e6)}
WINDOW = np.s_[5:30, 40:60]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_map(bands, name="a.tif", mask=None, declared=(), driver="GTiff", **profile):
    bands = bands.reshape(-1, *TRUTH.shape)
    with rasterio.open(name, "w", driver, 64, 48, len(bands), dtype=bands.dtype, **PLACE | profile) as file:
        for key, value in dict(declared).items():
            setattr(file, key, value)
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return Path(name)


def scores_in(path, **options):
    return interpret_scores(decode(Path(path), "scores"), TRUTH.shape, ScoreOptions(**options))


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_each_band_has_its_scale_and_offset_and_no_data_is_as_stored(interleave):
    stored = (BANDS.astype(np.uint16) + 1) * VALID
    declared = {"scales": (1e-3, 2e-3, 3e-3), "offsets": (0, -0.2, 0.1)}
    path = save_map(stored, declared=declared, nodata=0, interleave=interleave)
    with rasterio.open(path) as file:
        expected = (file.read(masked=True).T * file.scales + file.offsets).filled(np.nan).T
    window = (slice(1, 3), *WINDOW) if interleave == "band" else (*WINDOW, slice(1, 3))
    expected = expected if interleave == "band" else np.moveaxis(expected, 0, -1)
    np.testing.assert_allclose(decode(path, "").array, expected, atol=2e-3)
    np.testing.assert_array_equal(decode(path, "", window=window).array, decode(path, "").array[window])


@pytest.mark.parametrize("way", ["mask", "sidecar mask", "alpha", "colour", "sidecar value"])
def test_an_image_has_data_where_gdal_says(way):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=way == "mask"):
        bands = np.uint8([*BANDS, 255 * VALID]) if way == "alpha" else BANDS * VALID
        path = save_map(bands, mask=VALID if "mask" in way else None)
    notes = {
        "colour": '<Metadata><MDI key="NODATA_VALUES">0 0 0</MDI></Metadata>',
        "sidecar value": "".join(
            f'<PAMRasterBand band="{band}"><NoDataValue>0</NoDataValue></PAMRasterBand>' for band in "123"
        ),
    }
    if way in notes:
        Path("a.tif.aux.xml").write_text(f"<PAMDataset>{notes[way]}</PAMDataset>")
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.dataset_mask() > 0, VALID)
    image = read_raster(path)
    np.testing.assert_array_equal(image.valid, VALID)
    np.testing.assert_array_equal(image.pixels[VALID], IMAGE[VALID])
    if "mask" in way:
        np.testing.assert_array_equal(decode(path, "", window=WINDOW).masked[..., 0], ~VALID[WINDOW])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("nan", np.nan),
        ("-1.#QNAN", np.nan),
        ("-inf", -np.inf),
        ("-3.40282e+38", np.finfo("f4").min),
        ("-3.4028234663852886e+038", np.finfo("f4").min),
        (" -9999.0 ", -9999),
        ("-9999,5", -9999.5),
        ("-0.1", -0.1),
    ],
)
def test_each_spelling_of_no_data(text, value):
    values = np.where(VALID, 0.1 + 0.8 * BOX, value).astype("f4")
    tifffile.imwrite("a.tif", values, extratags=[(42113, "s", 0, text)])
    np.testing.assert_array_equal(scores_in("a.tif").valid, VALID)
    np.testing.assert_array_equal(read_raster(Path("a.tif")).valid, VALID)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_probabilities_with_an_alpha_band(dtype):
    step = 1e-4 if dtype == "uint16" else 1
    bands = np.array([(0.25 + 0.5 * BOX) / step * VALID, 255 * VALID]).astype(dtype)
    scores = scores_in(save_map(bands, declared={"scales": (step, 1)}, alpha="yes"))
    np.testing.assert_array_equal(scores.valid, VALID)
    np.testing.assert_allclose(scores.values[VALID, 1], (0.25 + 0.5 * BOX)[VALID], atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "no_data"), [("uint8", 0), ("uint8", 255), ("int16", -9999), ("f4", np.nan)]
)
def test_no_data_is_the_ground_of_objects_but_a_gap_in_a_full_map(dtype, no_data):
    objects = BOX + 2 * ~VALID
    for marked in (objects, BOX):
        scores = scores_in(save_map(np.where(marked, marked, no_data).astype(dtype), nodata=no_data))
        np.testing.assert_array_equal(scores.values, marked)
        assert scores.valid is None
    if no_data:
        scores = scores_in(save_map(np.where(VALID, TRUTH + 1.0, no_data).astype(dtype), nodata=no_data))
        np.testing.assert_array_equal(scores.valid, VALID)
        assert scores.classes.values == (1, 2, 3)


CORNERS = [GroundControlPoint(row, column, 5e5 + column, 4e6 - row) for row in (0, 48) for column in (0, 64)]


@pytest.mark.parametrize(
    "profile",
    [
        {"profile": "baseline"},  # All of it goes to a.tif.aux.xml.
        {"name": "a.png", "driver": "PNG"},
        {"name": "a.jpg", "driver": "JPEG", "worldfile": "yes", "crs": None},
        {"transform": None, "gcps": CORNERS},
    ],
)
def test_a_written_map_lies_where_gdal_puts_its_source(profile):
    path, values = save_map(BANDS, **profile), np.random.default_rng(0).random((48, 64, 2), "f4")
    if "worldfile" in profile:
        Path("a.jpg.aux.xml").unlink(missing_ok=True)
    with Path("out.tif").open("wb") as file:
        write_tiled(file, values, look(path, "").place, np.nan)
    with rasterio.open(path) as given, rasterio.open("out.tif") as written:
        assert given.gcps[0] or given.transform == PLACE["transform"]
        assert (written.crs, written.transform) == (given.crs, given.transform)
        assert [(each.row, each.x) for each in written.gcps[0]] == [
            (each.row, each.x) for each in given.gcps[0]
        ]
        np.testing.assert_array_equal(written.read(), np.moveaxis(values, -1, 0))


def test_a_world_file_puts_a_mask_elsewhere():
    Image.fromarray(TRUTH).save("mask.tif")
    Path("mask.tfw").write_text("10\n0\n0\n-10\n500035\n3999995\n")
    with refused("up to 3 pixels"):
        regridding_of(Path("mask.tif"), look(Path("mask.tif"), ""), look(save_map(BANDS), ""))


@pytest.mark.parametrize(
    "look_up", [{"photometric": "miniswhite"}, {"colormap": np.uint16([np.arange(255, -1, -1) * 256] * 3)}]
)
def test_imagej_only_displays_its_inverting_table(look_up):
    tifffile.imwrite("a.tif", BOX * np.uint8(255), description="ImageJ=1.54f\n", metadata=None, **look_up)
    np.testing.assert_array_equal(decode(Path("a.tif"), "").array, BOX * 255)
    assert decode(Path("a.tif"), "").palette is None


def test_imagej_calibrates_signed_values():
    units = TRUTH * 700.0 - 1000
    tifffile.imwrite(
        "a.tif", np.uint16(units + 32768), imagej=True, metadata={"cf": 0, "c0": -32768, "c1": 1}
    )
    np.testing.assert_array_equal(decode(Path("a.tif"), "").array, units)
    np.testing.assert_array_equal(decode(Path("a.tif"), "", window=WINDOW).array, units[WINDOW])


def test_ome_series_and_time():
    for name, parts in {"two": (TRUTH, TRUTH), "thumbnail": (TRUTH[::4, ::4], TRUTH)}.items():
        with tifffile.TiffWriter(f"{name}.ome.tif") as file:
            for part in parts:
                file.write(part, metadata={"PhysicalSizeX": 48 / len(part)})
    with refused("2 images .OME series"):
        look(Path("two.ome.tif"), "")
    np.testing.assert_array_equal(decode(Path("thumbnail.ome.tif"), "").array, TRUTH)
    assert look(Path("thumbnail.ome.tif"), "").spacing == (1, 1)
    tifffile.imwrite("a.ome.tif", np.zeros((2, 5, 8, 9), "u1"), metadata={"axes": "TZYX"})
    with refused("time series of volumes"):
        look(Path("a.ome.tif"), "")


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_nifti_labels_that_were_scaled_are_whole(dtype):
    labels = np.random.default_rng(0).integers(0, 8, (6, 5, 4))
    scan = nibabel.Nifti1Image(labels * 1.0, np.eye(4), dtype=dtype)
    scan.to_filename("a.nii.gz")
    assert not np.array_equal(nibabel.load("a.nii.gz").get_fdata(), labels)
    np.testing.assert_array_equal(decode(Path("a.nii.gz"), "").array, labels)


def test_nifti_units():
    for name, unit, step in [
        ("image", "micron", 500),
        ("mm", "mm", 0.5),
        ("bare", None, 500),
        ("off", "mm", 1),
    ]:
        scan = nibabel.Nifti1Image(np.zeros((6, 5, 4), "u1"), np.diag([step, step, step, 1]))
        scan.header.set_xyzt_units(unit, "sec")
        scan.to_filename(f"{name}.nii")
    assert read_raster(Path("image.nii")).spacing == (0.5,) * 3
    for path in (Path("mm.nii"), Path("bare.nii")):
        regridding_of(path, look(path, ""), look(Path("image.nii"), ""))
    with refused("another grid"):
        regridding_of(Path("off.nii"), look(Path("off.nii"), ""), look(Path("image.nii"), ""))


def test_avif_and_heic_are_upright():
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(IMAGE).transpose(Image.Transpose.ROTATE_90).save("a.avif", exif=exif)
    for path in (Path("a.avif"), Path(__file__).with_name("turned.heic")):
        assert np.abs(read_raster(path).pixels - IMAGE.astype(int)).mean() < 6
        assert look(path, "").shape == IMAGE.shape


def test_a_dim_deep_picture_is_shown_stretched():
    image = read_raster(save_map(BANDS.astype(np.uint16) * 5 + 5000))
    assert image.pixels.max() < 25 and np.ptp(as_rgb(image.pixels, image.reading)) == 255
    image = read_raster(save_map(BANDS.astype(np.uint16) * 257))
    np.testing.assert_array_equal(as_rgb(image.pixels, image.reading), IMAGE)
