"""What the commands that go through image files share."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lsm_seg._base.errors import InputError
from lsm_seg._base.messages import one_line

if TYPE_CHECKING:
    from lsm_seg.batch.inputs import Job
    from lsm_seg.pipeline.inputs import Inputs
    from lsm_seg.pipeline.sources import UnarySource

images_argument = click.argument(
    "images", metavar="IMAGE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)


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


class Batch:
    """The jobs of one command. A job that fails is reported and dropped, and the others go on."""

    def __init__(self, paths: Sequence[Path], output: Path, unary: "UnarySource | None" = None) -> None:
        from lsm_seg.batch.inputs import find_images, plan_jobs
        from lsm_seg.batch.outputs import prepare_folder
        from lsm_seg.datasets.pairing import without_masks

        self.images = find_images(paths)
        if unary and unary.is_folder:
            self.images = without_masks(self.images, unary.file_for)
        self.jobs = plan_jobs(self.images, prepare_folder(output))
        self.failed: list[Path] = []
        self._inputs = list(self.images)
        self.survey(Path.stat)
        if unary:
            announce_unary(unary, len(self.images))
            self.pair(unary.file_for, shared=unary.is_model)

    @classmethod
    def of(cls, paths: Sequence[Path], output: Path, inputs: "Inputs") -> "Batch":
        batch = cls(paths, output, inputs.unary)
        if inputs.superpixels:
            batch.pair(inputs.layers_file, shared=inputs.superpixels.is_file())
        return batch

    def pair(self, file_for: Callable[[Path], Any], *, shared: bool = False) -> None:
        """Find a file that goes with each image. Unless it may be `shared`, it cannot go with two."""
        files = self.survey(file_for)
        self._inputs += files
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
        """`look` of each job's image, here and before any real work."""
        found = {}
        for job in self.jobs:
            try:
                found[job] = look(job.image)
            except (InputError, OSError) as error:
                self._fail(job, one_line(error))
        self.jobs = list(found)
        return list(found.values())

    def protect(self, endings: Sequence[str]) -> None:
        """Stop if a file with one of these endings would replace an input."""
        given = {path.resolve() for path in self._inputs}
        for path in (job.output(ending) for job in self.jobs for ending in endings):
            if path.resolve() in given:
                raise InputError(
                    f"{shown(path)} is an input, and an output would replace it; choose another -o"
                )

    def run(self, work: Callable[["Job"], Any], **where: Any) -> Iterator[tuple["Job", Any]]:
        from lsm_seg._base.jobs import run_jobs

        for outcome in run_jobs(work, self.jobs, **where):
            if outcome.error is None:
                yield outcome.item, outcome.value
            else:
                self._fail(outcome.item, outcome.error)

    def write_each(self, write: Callable[["Job"], str], ending: str) -> None:
        """All of a command that writes one file an image."""
        self.protect([ending])
        for job, summary in self.run(write):
            say(f"{shown(job.output(ending))}: {summary}")
        self.finish()

    def finish(self) -> None:
        if self.failed and len(self.images) > 1:
            names = ", ".join(str(shown(path)) for path in sorted(self.failed))
            say(f"Error: {len(self.failed)} of {len(self.images)} images failed: {names}", warning=True)
        if self.failed:
            sys.exit(1)

    def _fail(self, job: "Job", error: str) -> None:
        self.failed.append(job.image)
        named = len(self.images) == 1 or error.startswith(str(job.image))
        say(f"Error: {error}" if named else f"Error: {job.image}: {error}", warning=True)
