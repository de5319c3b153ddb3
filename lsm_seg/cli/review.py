"""The review page that ends a batch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import one_line
from lsm_seg.cli.batches import Batch, plan_summary, say, shown

if TYPE_CHECKING:
    from lsm_seg.runner.review_page import Row


def review(batch: Batch, force: bool, strays: Sequence["Row"] = ()) -> None:
    """The page is a by-product, so a file of the user's in its place costs only a warning."""
    from lsm_seg.runner.review import REVIEW_FILES, write_review

    page, failed = batch.folder / REVIEW_FILES[0], set(batch.failed)
    done = [job.destination.record_path for image, job in batch.jobs.items() if image not in failed]
    if not done or min(_changed(batch.folder / name) for name in REVIEW_FILES) > max(map(_changed, done)):
        return
    try:
        # It is the folder's, so that batches from several places can share one.
        destination = plan_summary(
            batch.folder, "review", REVIEW_FILES, batch.folder, batch.images[:1], force, batch.inputs()
        )
        write_review(destination, [path.relative_to(batch.folder).as_posix() for path in done], strays)
    except InputError as error:
        say(f"Warning: no review page was written: {one_line(error)}", warning=True)
    else:
        say(f"Wrote {shown(page)}, in which to accept or reject the changes, the most doubtful first")


def _changed(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
