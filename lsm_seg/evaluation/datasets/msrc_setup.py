"""Fetching MSRC-21's files, putting them in place, and checking them."""

import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPException
from pathlib import Path, PurePath
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from lsm_seg._base.atomic import PARTIAL_SUFFIX, atomic_write
from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError, dimensions, reading
from lsm_seg.evaluation.datasets.msrc import TRUTHS, Msrc, split_names
from lsm_seg.formats.load import read_image

MICROSOFT_ADDRESS = (
    "https://download.microsoft.com/download/3/3/9/339D8A24-47D7-412F-A1E8-1A415BC48A15/"
    "msrc_objcategimagedatabase_v2.zip"
)
REFINED_PAGE = "https://www.cs.cmu.edu/~tmalisie/projects/bmvc07/"
_LICENCE = "MSR Cambridge EULA for Digital Images_download.rtf"
_ATTEMPTS = 3


def add_source(data: Msrc, source: str) -> int:
    """Copy in the MSRC files of an address, a zip, a tar or a folder. Returns how many."""
    if not re.match(r"https?://", source, re.IGNORECASE):
        return _add_files(data, Path(source).expanduser(), source)
    archive = data.root / f".download-{content_key(source)}"
    download(source, archive)
    try:
        return _add_files(data, archive, source)
    finally:
        archive.unlink()


def _add_files(data: Msrc, source: Path, shown_as: str) -> int:
    # Only known files are taken, to places that we name, so an archive decides nothing about paths.
    places = {_identity(path): path for paths in _expected(data).values() for path in paths.values()}
    added = 0
    with reading(shown_as, "a zip or tar archive"):
        for name, open_member in _members(source):
            if _identity(name) in places or name.name == _LICENCE:
                with open_member() as member:
                    content = member.read()
                with atomic_write(places.get(_identity(name), data.root / _LICENCE)) as file:
                    file.write(content)
                added += name.name != _LICENCE
        if not added:
            raise InputError("holds no MSRC-21 files, such as Images/1_1_s.bmp or 1_1_s_GT.mat")
    return added


def _expected(data: Msrc) -> dict[str, dict[str, Path]]:
    names = split_names()
    truths = {kind: {name: data.truth_path(name, kind) for name in names} for kind in TRUTHS}
    return {"images": {name: data.image_path(name) for name in names}, **truths}


def _identity(path: PurePath) -> str:
    """A bitmap's folder says what it is, since other annotations reuse the file names."""
    return (path.name if path.suffix == ".mat" else f"{path.parent.name}/{path.name}").lower()


def _members(source: Path) -> Iterator[tuple[PurePath, Callable[[], Any]]]:
    if source.is_dir():
        for path in sorted(source.absolute().rglob("*")):
            yield path, partial(path.open, "rb")
    elif tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            yield from (
                (PurePath(entry.name), partial(tar.extractfile, entry)) for entry in tar if entry.isfile()
            )
    else:
        with zipfile.ZipFile(source) as archive:
            yield from (
                (PurePath(name.replace("\\", "/")), partial(archive.open, name))
                for name in archive.namelist()
            )


def check(data: Msrc) -> tuple[dict[str, list[str]], list[str]]:
    """The names of each part's sound files ("images" or a kind of truth), and a line for each bad one."""
    expected, damaged = _expected(data), []
    found: dict[str, list[str]] = {part: [] for part in expected}
    for name in tqdm(split_names(), desc="checking", unit="", leave=False, disable=None):
        shape = None
        for part, paths in expected.items():
            try:
                if not paths[name].exists():
                    continue
                if part == "images":
                    shape = read_image(paths[name]).shape[:2]
                elif (size := data.truth(name, part).shape) != (shape or size):
                    raise InputError(f"{paths[name]}: is {dimensions(size)}, unlike its image")
                found[part].append(name)
            except InputError as error:
                damaged.append(str(error))
    return found, damaged


def download(address: str, path: Path) -> None:
    """Fetch `address` to `path`, which appears only when it is whole."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    path.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(_ATTEMPTS):
        try:
            _fetch_rest(address, partial)
        except HTTPError as error:
            reason = f"the server answered {error.code} {error.reason}"
            if error.code != 416:
                break
            partial.unlink(missing_ok=True)  # What we hold is no beginning of the server's file.
        except (OSError, HTTPException, ValueError) as error:
            reason = f"{getattr(error, 'reason', error)}; the same command goes on from there"
        else:
            partial.replace(path)
            return
    raise InputError(f"cannot download {address}: {reason}. A copy fetched by other means works with --from")


def _fetch_rest(address: str, partial: Path) -> None:
    held = partial.stat().st_size if partial.exists() else 0
    with urlopen(
        Request(address, headers={"Range": f"bytes={held}-"} if held else {}), timeout=30
    ) as response:
        held = held if response.status == 206 else 0
        total = None if response.length is None else held + response.length
        progress = tqdm(total=total, initial=held, desc="download", unit="B", unit_scale=True, disable=None)
        with partial.open("ab" if held else "wb") as file, progress:
            while block := response.read(1 << 16):
                progress.update(file.write(block))
            if total is not None and file.tell() < total:
                raise ConnectionError(f"the connection was cut after {file.tell()} of {total} bytes")
