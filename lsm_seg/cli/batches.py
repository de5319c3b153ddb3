"""What the commands that go through image files share."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import one_line

if TYPE_CHECKING:
    from lsm_seg.engine.inputs import Inputs
    from lsm_seg.engine.sources import UnarySource
    from lsm_seg.runner.destination import Destination
    from lsm_seg.runner.memory import Work
    from lsm_seg.runner.plan import Recogniser

images_argument = click.argument(
    "images", metavar="IMAGE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
force_option = click.option(
    "--force",
    is_flag=True,
    help="Replace files that lsm-seg did not write for these inputs, or that were changed. Never an input.",
)


def _memory_limit(context: click.Context, _option: click.Parameter, gigabytes: float | None) -> float | None:
    if gigabytes is None and not context.resilient_parsing:
        from lsm_seg.runner.memory import default_limit

        return default_limit()
    if gigabytes is not None and not gigabytes > 0:
        raise click.BadParameter(f"must be above 0, not {gigabytes:g}")
    return gigabytes and gigabytes * 1e9


# Passes `max_memory`, in bytes.
memory_option = click.option(
    "--max-memory",
    type=float,
    callback=_memory_limit,
    metavar="GB",
    help="The memory that the command may use.  [default: 80 % of the machine's]",
)


def share_memory(needs: Sequence[float], limit: float) -> None:
    """For the rest of the command, work on only as many images at once as fit."""
    from lsm_seg._base.jobs import at_most_workers

    count = min(limit / max(needs, default=limit), len(needs))
    click.get_current_context().with_resource(at_most_workers(int(count)))


def say(text: str, *, warning: bool = False) -> None:
    """Print around any progress bar."""
    from tqdm import tqdm

    with tqdm.external_write_mode():
        click.echo(text, err=warning)


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def announce_unary(unary: "UnarySource", image_count: int) -> None:
    if unary.model:
        say(unary.model.notice, warning=True)
    elif image_count > 1 and not unary.is_folder:
        raise InputError(
            f"--unary names one file for {image_count} images; give a folder of files named like them"
        )


def named_files() -> list[Path]:
    """Whatever on the command line could name a file to read, so that no option can be forgotten."""
    given = [value for name, value in click.get_current_context().params.items() if name != "output"]
    values = [each for value in given for each in (value if isinstance(value, tuple | list) else [value])]
    texts = [str(value) for value in values if isinstance(value, str | Path)]
    return [Path(part) for text in texts for part in (text, *map(str.strip, text.split(",")))]


def plan_summary(
    output: Path,
    name: str,
    files: Iterable[str],
    source: Path,
    images: Sequence[Path],
    force: bool,
    inputs: Iterable[Path] = (),
    repeatable: bool = False,
) -> "Destination":
    """Plan the `files` that are written once for all `images`. Another `source` is another input."""
    from lsm_seg.runner.plan import check_plan, name_summary, prepare_folder

    destination = name_summary(prepare_folder(output), name, files, source, images, force)
    check_plan([destination], [*images, *inputs, *named_files()], repeatable=repeatable)
    return destination


class Batch:
    """The images of one command. One that fails is reported and dropped, and the others go on."""

    def __init__(self, paths: Sequence[Path], output: Path, unary: "UnarySource | None" = None) -> None:
        from lsm_seg.engine.pairing import without_masks
        from lsm_seg.runner.inputs import find_images
        from lsm_seg.runner.plan import prepare_folder

        self.images = self._found = find_images(paths)
        if unary and unary.is_folder:
            self.images = without_masks(self.images, unary.file_for)
        self.folder = prepare_folder(output)
        self.failed: list[Path] = []
        self.jobs: dict[Path, Destination] = {}
        self._beside: dict[Path, tuple[Path, ...]] = dict.fromkeys(self.images, ())
        self._pending = self.images
        self.survey(Path.stat)
        if unary:
            announce_unary(unary, len(self.images))
            if not unary.is_model:
                self.pair(unary.file_for)

    @classmethod
    def of(cls, paths: Sequence[Path], output: Path, inputs: "Inputs") -> "Batch":
        batch = cls(paths, output, inputs.unary)
        if inputs.superpixels:
            batch.pair(inputs.layers_file, shared=inputs.superpixels.is_file())
        if isinstance(confidence := inputs.unary.options.confidence, Path):
            batch.pair(inputs.unary.confidence_file, shared=confidence.is_file())
        return batch

    def pair(self, file_for: Callable[[Path], Any], *, shared: bool = False) -> None:
        """Find a file that goes with each image. Unless it may be `shared`, it cannot go with two."""
        files = self.survey(file_for)
        for image, file in zip(self._pending, files, strict=True):
            self._beside[image] += (file,)
        users = Counter(files)

        def own(image: Path) -> None:
            if users[file := file_for(image)] > 1:
                raise InputError(
                    f"{shown(file)} fits {users[file]} images by its name; "
                    f"call this one's {image.parent.name}_{image.name}{file.suffix}"
                )

        if not shared:
            self.survey(own)

    def survey(self, look: Callable[[Path], Any]) -> list[Any]:
        """`look` of each image, here and before any real work."""
        found = {}
        for image in self._pending:
            try:
                found[image] = look(image)
            except (InputError, OSError) as error:
                self._fail(image, one_line(error))
        self._pending = list(found)
        return list(found.values())

    def guard(self, needs: Callable[[Path], float], limit: float) -> None:
        """Drop the images for which `needs` raises, and share the memory among the others."""
        share_memory(self.survey(needs), limit)

    def plan(
        self,
        kinds: Iterable[str],
        force: bool,
        record: str | None = None,
        made_from: "Recogniser | None" = None,
    ) -> None:
        """Name each image's files of these KINDS and its `record`, or stop because a file would be lost."""
        from lsm_seg.runner.outputs import KINDS
        from lsm_seg.runner.plan import check_plan, name_outputs

        endings = {kind: KINDS[kind] for kind in kinds}
        self.jobs = name_outputs(self._beside, self.folder, endings, record, force, made_from)
        planned = [self.jobs[image] for image in self._pending]
        check_plan(planned, [*self.inputs(), *named_files()], repeatable=True)

    def plan_summary(self, name: str, files: Iterable[str], force: bool) -> "Destination":
        """Plan the `files` that are written once for all images."""
        source = Path(os.path.commonpath(self.images))
        return plan_summary(self.folder, name, files, source, self.images, force, self.inputs())

    def set_aside(self, chosen: Callable[[Path], bool]) -> list[Path]:
        """The `chosen` images, which `guard` and `run` then leave out."""
        answers = self.survey(chosen)
        aside = dict.fromkeys(compress(self._pending, answers))
        self._pending = [image for image in self._pending if image not in aside]
        return list(aside)

    def run(
        self, work: Callable[[Any], Any], images: Sequence[Path] | None = None, **where: Any
    ) -> Iterator[tuple[Any, Any]]:
        """Each job with what `work` returns for it. A job is a Destination, or without a plan the image."""
        from lsm_seg._base.jobs import run_jobs

        jobs: list[Any] = [
            self.jobs.get(image, image) for image in (self._pending if images is None else images)
        ]
        for outcome in run_jobs(work, jobs, **where):
            if outcome.error is None:
                yield outcome.item, outcome.value
            else:
                self._fail(getattr(outcome.item, "image", outcome.item), outcome.error)

    def write_each(
        self, write: Callable[["Destination"], str], kind: str, force: bool, work: "Work", limit: float
    ) -> None:
        """All of a command that writes one file an image."""
        self.plan([kind], force)
        self.guard(partial(work.needs, limit=limit), limit)
        for job, summary in self.run(write):
            say(f"{shown(job.output(job.endings[0]))}: {summary}")
        self.finish()

    def finish(self) -> None:
        if self.failed and len(self.images) > 1:
            names = ", ".join(str(shown(path)) for path in sorted(self.failed))
            say(f"Error: {len(self.failed)} of {len(self.images)} images failed: {names}", warning=True)
        if self.failed:
            sys.exit(1)

    def inputs(self) -> list[Path]:
        return [*self._found, *(file for files in self._beside.values() for file in files)]

    def _fail(self, image: Path, error: str) -> None:
        self.failed.append(image)
        named = len(self.images) == 1 or error.startswith(str(image))
        say(f"Error: {error}" if named else f"Error: {image}: {error}", warning=True)
