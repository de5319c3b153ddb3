"""Downloads that go on from where a cut connection left them."""

import re
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from lsm_seg._base.atomic import PARTIAL_SUFFIX
from lsm_seg._base.errors import InputError

_ATTEMPTS = 3


def is_address(source: str) -> bool:
    return bool(re.match(r"https?://", source, re.IGNORECASE))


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
