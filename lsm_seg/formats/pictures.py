"""Pictures, read through Pillow and upright as a viewer shows them.

A PNG is written here, a band of rows at a time, since Pillow needs the whole picture in memory.
"""

import math
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib as zlib
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from lsm_seg._base.errors import InputError
from lsm_seg.data.decoded import Decoded, Edit, Header, as_array, edit_in_place
from lsm_seg.data.interpret.orientation import upright, upright_header
from lsm_seg.data.windows import BAND_BYTES, Large, blocks

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".mpo")
SUFFIXES = (
    ".png",
    *JPEG_SUFFIXES,
    ".bmp",
    ".webp",
    ".gif",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
    ".heif",
    ".hif",
)
# Pillow hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
Image.preinit()  # Asked for a format that it has not loaded, Pillow loads all forty.
_SETTINGS = ("transparency", "dpi", "exif", "icc_profile")
_WITHOUT_LOSS: dict[str, Any] = {
    "lossless": True,
    "exact": True,
    "quality": 100,
    "subsampling": 0,
    "optimize": False,
}
_COLOUR_MODELS, _PALETTE = {(): 0, (3,): 2, (4,): 6}, 3  # by the channels


def look(path: Path, key: str | None = None) -> Header:
    with _opened(path) as picture:
        return upright_header(_header(picture), _orientation(picture, path))


def read(path: Path, key: str | None = None) -> Decoded:
    with _opened(path) as picture:
        orientation, white = _orientation(picture, path), _deep_colour_white(picture)
        decoded = _deep_colour(path, picture, white) if white else decode_picture(picture)
    return replace(
        decoded,
        array=upright(decoded.array, orientation),
        alpha=None if decoded.alpha is None else upright(decoded.alpha, orientation),
        header=upright_header(decoded.header, orientation),
    )


def rewrite(path: Path, target: Path, edit: Edit, key: str | None, header: Header) -> None:
    with _opened(path) as picture:
        if picture.format not in _FORMATS:
            raise InputError("its format cannot be written")
        if _deep_colour_white(picture):
            import cv2

            deep: Any = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
            edit_in_place(edit, upright(deep, _orientation(picture, path)))
            return cv2.imencode(path.suffix, deep)[1].tofile(target)
        orientation, stored = _orientation(picture, path), picture.tile and picture.tile[0][3]  # type: ignore[attr-defined]
        values = edit(upright(np.array(picture), orientation))
        values = upright(values, {6: 8, 8: 6}.get(orientation, orientation))
        new = Image.frombytes(picture.mode, values.shape[1::-1], Image.fromarray(values).tobytes())
        settings = {name: picture.info[name] for name in _SETTINGS if name in picture.info}
        if picture.mode == "P":
            new.putpalette(palette := picture.getpalette() or [])
            if stored == "P" and len(palette) <= 3 * 16:  # Pillow would pack so few colours into fewer bits.
                settings["bits"] = 8
        settings["pnginfo"] = texts = PngImagePlugin.PngInfo()
        for name, text in getattr(picture, "text", {}).items():
            texts.add_text(name, text)
        new.save(target, picture.format, **settings, **_WITHOUT_LOSS)


def decode_picture(picture: Image.Image) -> Decoded:
    """Grey levels, a palette's indices or RGB, with any alpha."""
    header = _header(picture)
    if header.axes == "YXS" and (picture.mode != "RGB" or picture.has_transparency_data):
        both = np.asarray(picture.convert("RGBA"))
        return Decoded(both[..., :3], header, alpha=both[..., 3] if picture.has_transparency_data else None)
    array = as_array(picture.convert("L") if picture.mode == "1" else picture, "a picture")
    if picture.mode == "P":
        palette = np.resize(np.array([*(picture.getpalette() or []), *[0] * 768], np.uint8), (256, 3))
        alpha = np.asarray(picture.convert("RGBA"))[..., 3] if picture.has_transparency_data else None
        return Decoded(array, header, palette, alpha)
    clear = picture.info.get("transparency")
    return Decoded(array, header, alpha=None if clear is None else (array != clear) * np.uint8(255))


def _opened(path: Path) -> Image.Image:
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":
            return Image.open(path, formats=_FORMATS)
    with suppress(UnidentifiedImageError):
        return Image.open(path, formats=("AVIF",))
    try:
        from pi_heif import HeifImageFile  # Registering it would change what the caller's Pillow opens.
    except ImportError:
        raise InputError("HEIC needs pi-heif, which this Python lacks; save the picture as JPEG") from None
    return HeifImageFile(path)


def _header(picture: Image.Image) -> Header:
    grey = len(picture.getbands()) == 1
    shape = picture.size[::-1] if grey else (*picture.size[::-1], 3)
    lossy, profile = picture.format in ("JPEG", "MPO"), picture.info.get("icc_profile")
    return Header(shape, "YX" if grey else "YXS", picture=True, lossy=lossy, profile=profile)


def _orientation(picture: Image.Image, path: Path) -> int:
    """A PNG's own getexif decodes every pixel to reach the tags behind them, so we step over the pixels."""
    if picture.format == "PNG":
        with path.open("rb") as file:
            file.seek(8)
            chunks = PngImagePlugin.PngStream(file)
            while file.peek(1) and (chunk := chunks.read())[0] != b"IEND":
                if chunk[0] in (b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
                    chunks.call(*chunk)
                file.seek(chunk[1] + chunk[2] + 4)
            picture.info.update(chunks.im_info)
    return Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)


def _deep_colour_white(picture: Image.Image) -> int | None:
    """The largest value of a picture of several channels, if it has more than their eight bits in Pillow."""
    if len(picture.getbands()) == 1 or picture.format not in ("PNG", "PPM"):
        return None
    stored = picture.tile[0][3]  # type: ignore[attr-defined]
    if picture.format == "PNG":
        return 65535 if ";16" in str(stored) else None
    return stored[-1] if isinstance(stored, tuple) and len(stored) == 2 and stored[-1] > 255 else None


def _deep_colour(path: Path, picture: Image.Image, white: int) -> Decoded:
    """Pillow drops the low byte, which holds most of a 12-bit camera's picture."""
    import cv2

    array = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if array is None:
        raise OSError("it is damaged")
    if white != 65535:
        array = np.rint(array * (65535 / white)).astype(np.uint16)
    return Decoded(array[..., 2::-1], _header(picture), alpha=array[..., 3] if array.shape[2] == 4 else None)


def write_png(
    file: BinaryIO, values: Large, palette: np.ndarray | None = None, profile: bytes | None = None
) -> None:
    """`values` is (H, W), uint8 or uint16, or uint8 RGB or RGBA. `palette` is (256, 3), for uint8."""

    def chunk(kind: bytes, content: bytes) -> None:
        file.write(struct.pack(">I", len(content)) + kind + content)
        file.write(struct.pack(">I", zlib.crc32(content, zlib.crc32(kind))))

    height, width = values.shape[:2]
    model = _COLOUR_MODELS[values.shape[2:]] if palette is None else _PALETTE
    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">2I5B", width, height, 8 * values.dtype.itemsize, model, 0, 0, 0))
    if profile:
        chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
    if palette is not None:
        chunk(b"PLTE", palette.tobytes())
    packer, step = zlib.compressobj(), math.prod(values.shape[2:]) * values.dtype.itemsize
    for band in blocks((height, width), (max(1, BAND_BYTES // math.prod(values.shape[1:])), width)):
        rows = np.ascontiguousarray(values[band], values.dtype.newbyteorder(">")).view(np.uint8)
        rows = rows.reshape(len(rows), -1)
        lines = np.pad(rows, ((0, 0), (1, 0)), constant_values=palette is None)
        if palette is None:  # The filter 1 stores differences, which suits greys and colours.
            lines[:, 1 + step :] -= rows[:, :-step]
        chunk(b"IDAT", packer.compress(lines.data))
    chunk(b"IDAT", packer.flush())
    chunk(b"IEND", b"")
