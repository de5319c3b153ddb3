import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from lsm_seg.data.interpret.image_rules import image_extent
from lsm_seg.formats.load import read_image, read_raster
from lsm_seg.formats.registry import look
from tests.scenes import read_sample, refused, scene

RGB = scene()[0]
GREY = RGB[..., 0]
PICTURE = Image.fromarray(RGB)
DEEP = RGB.astype(np.uint16) * 257
TWELVE_BITS = np.rint(RGB * (4095 / 255)).astype(np.uint16)


def turned(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, lossless=True)


COLOUR_FILES = {
    "фото 写真.PNG": PICTURE.save,
    "a.bmp": PICTURE.save,
    "a.webp": lambda path: PICTURE.save(path, lossless=True),
    "alpha.png": PICTURE.convert("RGBA").save,
    "alpha.tif": PICTURE.convert("RGBA").save,
    "cmyk.tif": PICTURE.convert("CMYK").save,
    "lzw.tif": lambda path: PICTURE.save(path, compression="tiff_lzw"),
    "deep.tif": lambda path: tifffile.imwrite(path, DEEP, byteorder=">"),
    "12-bit-lzw.tif": lambda path: cv2.imwrite(str(path), TWELVE_BITS[..., ::-1]),
    "deep.png": lambda path: cv2.imwrite(str(path), DEEP[..., ::-1]),
    "12-bit.png": lambda path: cv2.imwrite(str(path), TWELVE_BITS[..., ::-1]),
    "float.tif": lambda path: tifffile.imwrite(path, RGB / np.float32(255), photometric="rgb"),
    "planar.tif": lambda path: tifffile.imwrite(
        path, RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "a.npy": lambda path: np.save(path, RGB),
    "turned.png": turned,
    "turned.webp": turned,
    "turned.tif": turned,
}
GREY_FILES = {
    "a.png": Image.fromarray(GREY).save,
    "alpha.png": Image.fromarray(GREY).convert("LA").save,
    "alpha.tif": Image.fromarray(GREY).convert("LA").save,
    "palette.png": Image.fromarray(GREY).convert("P").save,
    "deep.png": Image.fromarray(DEEP[..., 0]).save,
    "float.tif": Image.fromarray(GREY / np.float32(255)).save,
}


@pytest.mark.parametrize("name", COLOUR_FILES)
def test_every_colour_file_gives_the_same_image(tmp_path, name):
    COLOUR_FILES[name](tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), RGB, strict=True)
    assert image_extent(look(tmp_path / name, "an image"))[0] == RGB.shape[:2]


@pytest.mark.parametrize("name", GREY_FILES)
def test_grey_files_read_as_if_saved_in_colour(tmp_path, name):
    GREY_FILES[name](tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([GREY] * 3), strict=True)


@pytest.mark.parametrize("save", [turned, PICTURE.convert("CMYK").save])
def test_jpeg_is_upright_and_in_rgb(tmp_path, save):
    save(tmp_path / "a.jpg")
    assert np.abs(read_image(tmp_path / "a.jpg") - RGB.astype(float)).mean() < 10
    assert image_extent(look(tmp_path / "a.jpg", "an image"))[0] == RGB.shape[:2]


@pytest.mark.parametrize(
    "given",
    [
        RGB / 255,
        RGB.astype(float),
        (RGB / 255).astype(np.float16),
        RGB.astype(">i8"),
        RGB.transpose(2, 0, 1)[None],
        np.asfortranarray(RGB),
        PICTURE.convert("CMYK"),
    ],
)
def test_arrays_of_any_type_and_order(given):
    image = read_raster(given).pixels
    np.testing.assert_array_equal(image, RGB, strict=True)
    assert image.flags.c_contiguous


@pytest.mark.parametrize("given", [(RGB / 255 - 0.45) / 0.22, RGB * 10.0 - 1000, RGB.astype(np.uint16) * 16])
def test_normalised_and_12_bit_images_keep_their_contrast(given):
    image = read_raster(given).pixels
    assert 0 <= image.min() < 40 and 220 < image.max() <= 255
    assert np.corrcoef(image.ravel(), RGB.ravel())[0, 1] > 0.9999


def test_three_axes_are_channels_unless_the_file_or_the_caller_says_volume(tmp_path):
    stack = np.arange(6 * 8 * 7, dtype=np.uint8).reshape(6, 8, 7)
    tifffile.imwrite(tmp_path / "z.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(tmp_path / "c.tif", stack, imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "pages.tif", stack, metadata=None)
    np.save(tmp_path / "a.npy", stack.transpose(1, 2, 0))
    assert read_image(tmp_path / "z.tif").shape == read_image(tmp_path / "pages.tif").shape == (6, 8, 7, 1)
    assert read_image(tmp_path / "c.tif").shape == read_image(tmp_path / "a.npy").shape == (8, 7, 6)
    assert read_image(tmp_path / "a.npy", volume=True).shape == (8, 7, 6, 1)
    assert image_extent(look(tmp_path / "z.tif", "an image"))[0] == (6, 8, 7)


@pytest.mark.parametrize("name", ["a.bmp", "alpha.png", "deep.tif", "a.npy"])
def test_missing_empty_and_truncated_files_are_named(tmp_path, name):
    path = tmp_path / name
    with refused(f"{name}: No such file"):
        read_image(path)
    COLOUR_FILES[name](path)
    for length in (path.stat().st_size // 2, 0):
        path.write_bytes(path.read_bytes()[:length])
        with refused(f"{name}: cannot be read"):
            read_image(path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros(5), "axes"),
        (np.zeros((0, 4)), "empty"),
        (b"photo", "numbers"),
    ],
)
def test_unusable_arrays(given, message):
    with refused(message):
        read_raster(given)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(tmp_path, orientation):
    picture = PICTURE.copy()
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    expected = np.asarray(ImageOps.exif_transpose(picture))
    tags = {"extratags": [(274, "H", 1, orientation, True)]}
    tifffile.imwrite(tmp_path / "grey.tif", GREY, **tags)
    tifffile.imwrite(tmp_path / "deep.tif", TWELVE_BITS, **tags)
    tifffile.imwrite(tmp_path / "tiff.png", RGB, **tags)
    PICTURE.save(tmp_path / "late.png")
    stored, chunk = (tmp_path / "late.png").read_bytes(), b"eXIf" + picture.getexif().tobytes()[6:]
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "late.png").write_bytes(stored[:-12] + chunk + stored[-12:])
    for path in tmp_path.iterdir():
        found, header = read_raster(path), look(path, "an image")
        np.testing.assert_array_equal(
            found.pixels, expected[..., [0] * 3] if "grey" in path.name else expected
        )
        assert header.shape[:2] == found.shape and bool(header.turned) == found.turned == (orientation > 1)


def test_sixteen_bits_keep_their_low_byte(tmp_path):
    deep = RGB.astype(np.uint16) * 200 + 77
    grey, alpha = deep[..., 0], np.where(GREY > 100, 65535, 300).astype(np.uint16)
    (tmp_path / "grey-alpha.png").write_bytes(imagecodecs.png_encode(np.dstack([grey, alpha])))
    (tmp_path / "colour.ppm").write_bytes(b"P6 64 48 65535\n" + deep.astype(">u2").tobytes())
    tifffile.imwrite(tmp_path / "grey-inverted.tif", 65535 - grey, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "grey-alpha.tif", np.dstack([grey, alpha]), extrasamples=["unassalpha"])
    tifffile.imwrite(tmp_path / "colour-alpha.tif", np.dstack([deep, alpha]), extrasamples=["unassalpha"])
    for path in tmp_path.iterdir():
        expected = np.dstack([grey] * 3) if "grey" in path.name else deep
        np.testing.assert_allclose(read_image(path), expected / 257, atol=1e-3, err_msg=path.name)
    colours = np.random.default_rng(0).integers(0, 256, (65536, 3), np.uint16)
    tifffile.imwrite(tmp_path / "palette.tif", grey, photometric="palette", colormap=colours.T * 257)
    np.testing.assert_array_equal(read_image(tmp_path / "palette.tif"), colours[grey])


def test_a_fourth_channel_is_a_band_unless_the_file_calls_it_alpha(tmp_path):
    bands = np.dstack([RGB, GREY[::-1]])
    tifffile.imwrite(tmp_path / "a.tif", bands.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "b.tif", bands, photometric="rgb", extrasamples=["unspecified"])
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_image(path), bands)


def test_a_tiffs_pages_are_a_volume_unless_the_scores_fit_one_page(tmp_path):
    stack = np.stack([GREY + depth for depth in range(6)])
    tifffile.imwrite(tmp_path / "plain.tif", stack)
    tifffile.imwrite(tmp_path / "time.tif", stack, imagej=True, metadata={"axes": "TYX"})
    for page in stack:
        tifffile.imwrite(tmp_path / "appended.tif", page, append=True)
    tifffile.imwrite(tmp_path / "mask.tif", stack > 100)
    np.save(tmp_path / "flat.npy", GREY > 100)
    for name in ("plain.tif", "time.tif", "appended.tif"):
        np.testing.assert_array_equal(read_image(tmp_path / name), stack[..., None])
        masked = read_sample(tmp_path / name, tmp_path / "mask.tif")
        np.testing.assert_array_equal(masked.scores.values, stack > 100)
    assert read_sample(tmp_path / "plain.tif", tmp_path / "flat.npy").shape == GREY.shape
    tifffile.imwrite(tmp_path / "bands.tif", stack.transpose(1, 2, 0))
    assert read_image(tmp_path / "bands.tif").shape == (48, 64, 6)


def test_a_hot_pixel_costs_no_precision_and_a_window_sets_the_levels():
    dim = GREY.astype(np.uint16) // 16
    dim[0, 0] = 65535
    np.testing.assert_allclose(read_raster(dim).pixels[..., 0] * 257, dim, rtol=1e-5)
    scan = GREY.astype(np.int16) * 10 - 1000
    windowed = read_raster(scan, window=(-160, 240))
    np.testing.assert_allclose(windowed.pixels[..., 0], np.clip((scan + 160) / 400, 0, 1) * 255, atol=1e-3)
    assert windowed.windowed
    with refused("`window` needs two numbers"):
        read_raster(scan, window=(5, 5))


def test_no_data_is_not_taken_for_data(tmp_path):
    gap = np.zeros(RGB.shape, bool)
    gap[:, 60:] = True
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.where(gap, -9999, RGB.astype(np.int16)),
        photometric="rgb",
        extratags=[(42113, "s", 0, "-9999", True)],
    )
    for given in (tmp_path / "a.tif", np.where(gap, np.nan, RGB / 255), np.ma.array(RGB, mask=gap)):
        image = read_raster(given)
        np.testing.assert_array_equal(image.valid, ~gap[..., 0])
        np.testing.assert_array_equal(image.pixels, RGB[:, np.minimum(np.arange(64), 59)], strict=True)
