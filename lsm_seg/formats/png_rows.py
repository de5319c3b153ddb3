"""A PNG written a band of rows at a time. Pillow needs the whole picture in memory."""

import math
import struct
import zlib
from typing import BinaryIO

import numpy as np

from lsm_seg.data.windows import BAND_BYTES, Large, blocks

_GREY, _PALETTE, _RGBA = 0, 3, 6


def write_png(
    file: BinaryIO, values: Large, palette: np.ndarray | None = None, profile: bytes | None = None
) -> None:
    """`values` is (H, W), uint8 or uint16, or uint8 RGBA. `palette` is (256, 3), for uint8."""

    def chunk(kind: bytes, content: bytes) -> None:
        file.write(struct.pack(">I", len(content)) + kind + content)
        file.write(struct.pack(">I", zlib.crc32(content, zlib.crc32(kind))))

    height, width = values.shape[:2]
    model = _RGBA if values.ndim == 3 else _GREY if palette is None else _PALETTE
    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">2I5B", width, height, 8 * values.dtype.itemsize, model, 0, 0, 0))
    if profile:
        chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
    if palette is not None:
        chunk(b"PLTE", palette.tobytes())
    packer, step = zlib.compressobj(3), math.prod(values.shape[2:]) * values.dtype.itemsize
    for band in blocks((height, width), (max(1, BAND_BYTES // math.prod(values.shape[1:])), width)):
        rows = np.ascontiguousarray(values[band], values.dtype.newbyteorder(">")).view(np.uint8)
        rows = rows.reshape(len(rows), -1)
        lines = np.pad(rows, ((0, 0), (1, 0)), constant_values=palette is None)
        if palette is None:  # The filter 1 stores differences, which suits greys and colours.
            lines[:, 1 + step :] -= rows[:, :-step]
        chunk(b"IDAT", packer.compress(lines.data))
    chunk(b"IDAT", packer.flush())
    chunk(b"IEND", b"")
