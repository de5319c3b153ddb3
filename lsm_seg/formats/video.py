"""Files of many frames: video through OpenCV's FFmpeg, and TIFF time-lapses and other stacks."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageSequence

from lsm_seg._base.errors import InputError, about, reading
from lsm_seg._base.threads import spans
from lsm_seg.data.decoded import Decoded, Header
from lsm_seg.formats import tiff
from lsm_seg.formats.registry import ARRAY_SUFFIXES, decode, least_block, look, suffix

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv"}
VIDEO_SUFFIXES |= {".ts", ".mts", ".flv"}
_USUAL_RATE = 12  # frames a second
_TRIES_PAST_THE_END = 64
_PAGES_AT_ONCE = 32
_MATROSKA = b"\x1a\x45\xdf\xa3"

# FFmpeg would print beside our one line.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


def is_video(path: Path) -> bool:
    return suffix(path) in VIDEO_SUFFIXES and not path.is_dir()


def is_stack(path: Path) -> bool:
    """Whether it is an animated GIF, or a TIFF of several pages that are not said to be channels."""
    if suffix(path) == ".gif":
        with reading(path, "an image"), Image.open(path) as picture:
            return getattr(picture, "is_animated", False)
    if suffix(path) not in tiff.SUFFIXES:
        return False
    header = look(path, "an image")
    return len(header.shape) > 2 and header.axes[:1] in (*"TZIQ",)


def read_frames(path: Path, key: str | None = None) -> Iterator[Decoded]:
    """A video's in decoding order and upright, or else the planes along an array's first axis."""
    if is_video(path) or suffix(path) == ".gif":
        yield from map(_as_picture, _decoded(path) if is_video(path) else _animation(path))
        return
    if suffix(path) not in ARRAY_SUFFIXES:
        raise InputError(f"{path} is neither a video nor a stack of frames")
    count = look(path, "frames", key).shape[0]
    for span in spans(count, _PAGES_AT_ONCE if least_block(path, "frames") else count):
        yield from planes_of(decode(path, "frames", key, (span,)))


def planes_of(stack: Decoded) -> Iterator[Decoded]:
    header = stack.header
    plane = Header(header.shape[1:], header.axes[1:], dtype=stack.array.dtype, has_alpha=header.has_alpha)
    return (Decoded(each, replace(plane, lossy=header.lossy)) for each in stack.array)


def write_frame(path: Path, frame: Decoded) -> Path:
    """Without loss, under the suffix that suits it."""
    header, array = frame.header, frame.array
    if header.picture:
        encoded = cv2.imencode(".png", cv2.cvtColor(array, cv2.COLOR_RGB2BGR))[1]
        (path := path.with_suffix(".png")).write_bytes(encoded.data)
    elif header.axes:
        import tifffile

        colours = "rgb" if header.could_be_picture else "minisblack"
        path = path.with_suffix(".tif")
        tifffile.imwrite(path, array, photometric=colours, compression="zlib", metadata={"axes": header.axes})
    else:
        np.save(path := path.with_suffix(".npy"), array)
    return path


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    capture = cv2.VideoCapture()
    try:
        with _quietly():
            # As an absolute path, no name can be taken for an address.
            if not capture.open(str(path.absolute()), cv2.CAP_FFMPEG):
                raise InputError("cannot be read as a video; it may be cut short, or damaged")
        yield capture
    finally:
        capture.release()


@contextmanager
def _quietly() -> Iterator[None]:
    level = cv2.utils.logging.getLogLevel()
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        cv2.utils.logging.setLogLevel(level)


def _as_picture(rgb: np.ndarray) -> Decoded:
    return Decoded(rgb, Header(rgb.shape, "YXS", picture=True, dtype=rgb.dtype))


def _animation(path: Path) -> Iterator[np.ndarray]:
    with reading(path, "an animation"), Image.open(path) as picture:
        yield from (np.array(each.convert("RGB")) for each in ImageSequence.Iterator(picture))


def _decoded(path: Path) -> Iterator[np.ndarray]:
    """OpenCV never raises, and seeks wrongly at a variable rate."""
    with reading(path, "a video"):
        _refuse_cut(path)
    count = 0
    with about(path), _opened(path) as capture:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        while (frame := capture.read()[1]) is not None:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            count += 1
        if any(capture.grab() for _ in range(_TRIES_PAST_THE_END)):
            raise InputError(f"is damaged: frame {count} cannot be decoded, though later ones can")
        if not count:
            raise InputError("has no frame that can be decoded; save it as H.264 or VP9, or as pictures")


def _refuse_cut(path: Path) -> None:
    """By the container's own sizes. The count of frames is too high in many whole files."""
    with path.open("rb") as file:
        start, size, end = file.read(8), path.stat().st_size, 0
        if start[:4] == _MATROSKA:
            file.seek(4)
            end = _matroska_end(file)
        elif start[:4] == b"RIFF":
            end = (int.from_bytes(start[4:], "little") + 8) % 0x100000007  # A streamed one says 2³² − 1.
        elif start[4:] == b"ftyp":
            end = _boxes_end(file)
    if end > size:
        raise InputError(f"is cut short: it has {size:,} of its {end:,} bytes")


def _boxes_end(file: BinaryIO) -> int:
    """Where the last of an MP4's boxes says that it ends. Phones may add a trailer that is no box."""
    end = file.seek(0)
    while (head := file.read(16))[4:8].isalnum():
        length = int.from_bytes(head[:4], "big")
        if (length := int.from_bytes(head[8:], "big") if length == 1 else length) < 8:
            break
        end = file.seek(end + length)
    return end


def _matroska_end(file: BinaryIO) -> int:
    """Where its segment says that it ends; 0 for a streamed file, which does not say."""

    def size() -> int:
        if not (first := file.read(1)):
            raise InputError("is cut short")
        length = 9 - first[0].bit_length()
        unknown = (1 << 7 * length) - 1
        return (int.from_bytes(first + file.read(length - 1), "big") & unknown) % unknown

    file.seek(size() + 4, os.SEEK_CUR)
    return (length := size()) and file.tell() + length


def frame_rate(path: Path) -> float:
    """A video's mean rate, or a usual one."""
    if not is_video(path):
        return _USUAL_RATE
    with _opened(path) as capture:
        return rate if 1 <= (rate := capture.get(cv2.CAP_PROP_FPS)) <= 240 else _USUAL_RATE


def write_webm(path: Path, pictures: Iterable[np.ndarray], rate: float) -> None:
    """RGB pictures of even sides, in VP8: the quickest codec that OpenCV writes and browsers play."""
    first = next(rest := iter(pictures))
    codec, errors = cv2.VideoWriter.fourcc(*"VP80"), os.dup(2)
    try:  # It prints a false complaint of the codec, past its own log.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, rate, first.shape[1::-1])
    finally:
        os.dup2(errors, 2)
        os.close(errors)
    if not writer.isOpened():
        raise InputError("this OpenCV cannot write WebM; install opencv-python-headless from PyPI")
    try:
        for picture in chain([first], rest):
            writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    finally:
        writer.release()
