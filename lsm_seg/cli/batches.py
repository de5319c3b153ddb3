"""What the commands that go through image files share."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError, one_line

if TYPE_CHECKING:
    from lsm_seg.engine.read.inputs import Inputs, UnarySource
    from lsm_seg.engine.read.source import SampleSource
    from lsm_seg.runner.destination import Destination
    from lsm_seg.runner.inference import Job
    from lsm_seg.runner.pairing import Pairing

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
        from lsm_seg.engine.memory import default_limit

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


def is_for_clips(
    paths: Sequence[Path], stated: bool, temporal_weight: float | None = None, wants_video: bool = False
) -> bool:
    """A video, or a folder of only videos, needs no --video. Without a clip, its options are refused."""
    from lsm_seg.formats.video import is_video
    from lsm_seg.runner.file_names import images_in

    def has_only_videos(path: Path) -> bool:
        return path.is_dir() and any(map(is_video, path.iterdir())) and not images_in(path)

    found = stated or any(is_video(path) or has_only_videos(path) for path in paths)
    if not found and (temporal_weight is not None or wants_video):
        option = "--outputs video" if wants_video else "--temporal-weight"
        raise InputError(f"{option} is for a clip; give a video file, or --video")
    return found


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


def warn(text: str) -> None:
    say(f"Warning: {text}", warning=True)


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def announce_unary(unary: "UnarySource") -> None:
    if unary.model:
        say(unary.model.notice, warning=True)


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

    def __init__(
        self,
        paths: Sequence[Path],
        output: Path,
        inputs: "Inputs",
        clips: "Pairing | None" = None,
    ) -> None:
        from lsm_seg.runner.pairing import common_folder, pair
        from lsm_seg.runner.plan import prepare_folder

        self.pairing = clips or pair(paths, inputs, output, root=common_folder(paths))
        self.folder = prepare_folder(output)
        self.images = [*self.pairing.files, *self.pairing.failures]
        self.pending = dict(self.pairing.files)
        self.failed: dict[Path, str] = {}
        self.jobs: dict[Path, Job] = {}
        for note in self.pairing.notes:
            warn(note)
        for image, error in self.pairing.failures.items():
            self.fail(image, error if image.exists() else f"{image}: No such file or directory")
        self.survey(lambda files: files.image.stat())
        announce_unary(inputs.unary)

    def survey(self, look: Callable[["SampleSource"], Any]) -> dict[Path, Any]:
        """`look` of each image's files, here and before any real work."""
        found = {}
        for image, files in list(self.pending.items()):
            try:
                found[image] = look(files)
            except (InputError, OSError) as error:
                self.fail(image, one_line(error))
                del self.pending[image]
        return found

    def join(self, sources: Mapping[Path, "SampleSource"]) -> None:
        """In place of those of the same images, or as further ones."""
        self.images += [image for image in sources if image not in self.pairing.files]
        self.pairing.files |= sources
        self.pending |= sources

    def sources(self) -> list["SampleSource"]:
        """Of all the images, even those that could not be paired."""
        unpaired = {image: self.pairing.source(image, None) for image in self.pairing.failures}
        return [*self.pairing.files.values(), *(unpaired | self.pairing.incomplete).values()]

    def plan(self, kinds: Iterable[str], force: bool, record: str | None = None) -> None:
        """Name each image's files of these KINDS and its `record`, or stop because a file would be lost."""
        from lsm_seg.formats.geotiff import projection_sidecar
        from lsm_seg.runner.file_names import KINDS
        from lsm_seg.runner.inference import Job
        from lsm_seg.runner.plan import check_plan, name_outputs, prepare_folder

        if any(self.survey(lambda files: projection_sidecar(files.place)).values()):
            kinds = [*kinds, "projection"]
        endings, paired = {kind: KINDS[kind] for kind in kinds}, self.pairing.files
        # An image that has failed keeps its claim to a name, so that mending it renames no other.
        folders: dict[Path, dict[Path, tuple[Path, ...]]] = {Path(): dict.fromkeys(self.pairing.failures, ())}
        for image, files in paired.items():
            folders.setdefault(files.subfolder, {})[image] = files.beside
        for subfolder, images in folders.items():
            named = name_outputs(images, prepare_folder(self.folder / subfolder), endings, record, force)
            self.jobs |= {
                image: Job(self.pending[image], each)
                for image, each in named.items()
                if image in self.pending
            }
        check_plan(
            [job.destination for job in self.jobs.values()], [*self.inputs(), *named_files()], repeatable=True
        )

    def plan_summary(self, name: str, files: Iterable[str], force: bool) -> "Destination":
        """Plan the `files` that are written once for all images."""
        source = Path(os.path.commonpath(self.images))
        return plan_summary(self.folder, name, files, source, self.images, force, self.inputs())

    def run(
        self, work: Callable[[Any], Any], images: Iterable[Path] | None = None, **where: Any
    ) -> Iterator[tuple[Any, Any]]:
        """Each item with what `work` returns for it. An item is a Job, or without a plan the SampleSource."""
        from lsm_seg._base.jobs import run_jobs

        items: list[Any] = [
            self.jobs.get(each, self.pending[each]) for each in (self.pending if images is None else images)
        ]
        for outcome in run_jobs(work, items, **where):
            if outcome.error is None:
                yield outcome.item, outcome.value
            else:
                self.fail(getattr(outcome.item, "files", outcome.item).image, outcome.error)

    def write_each(
        self,
        write: Callable[["Job"], str],
        kind: str,
        force: bool,
        needs: Callable[["SampleSource"], float],
        limit: float,
    ) -> None:
        """All of a command that writes one file an image."""
        self.plan([kind], force)
        share_memory(list(self.survey(needs).values()), limit)
        for (_, destination), summary in self.run(write):
            say(f"{shown(destination.output(destination.endings[0]))}: {summary}")
        self.finish()

    def finish(self) -> None:
        if self.failed and len(self.images) > 1 and not self.pairing.inputs.of_clips:
            names = ", ".join(str(shown(path)) for path in sorted(self.failed))
            say(f"Error: {len(self.failed)} of {len(self.images)} images failed: {names}", warning=True)
        if self.failed:
            sys.exit(1)

    def inputs(self) -> list[Path]:
        return [*self.pairing.seen, *(file for files in self.pairing.files.values() for file in files.beside)]

    def fail(self, image: Path, error: str, clip: Path | None = None) -> None:
        place = clip or image
        self.failed[image] = error
        named = len(self.images) == 1 or error.startswith(str(place))
        say(f"Error: {error}" if named else f"Error: {place}: {error}", warning=True)
