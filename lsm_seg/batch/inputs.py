"""Which images a command covers, and a name for each one's outputs that no other image has."""

import filecmp
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lsm_seg._base.cache import content_key
from lsm_seg._base.errors import InputError
from lsm_seg.batch.outputs import OUTPUT_ENDINGS, read_record
from lsm_seg.datasets.pairing import image_names, images_in


@dataclass(frozen=True)
class Job:
    image: Path
    folder: Path
    name: str

    def output(self, ending: str) -> Path:
        return self.folder / f"{self.name}.{ending}"


def find_images(paths: Iterable[Path]) -> list[Path]:
    """The files given, and the images directly inside the folders given, each once."""
    images: dict[Path, Path] = {}
    for path in paths:
        for image in _inputs_in(path) if path.is_dir() else [path]:
            images.setdefault(image.resolve(), image.parent.resolve() / image.name)
    return list(images.values())


def plan_jobs(images: Sequence[Path], folder: Path) -> list[Job]:
    """Each image keeps the name that it has in `folder`, or else gets its shortest free one."""
    choices = {
        image: [
            Job(image, folder, name)
            for name in (*image_names(image), f"{image.stem}_{content_key(str(image))[:8]}")
        ]
        for image in images
    }
    # Some file systems ignore case.
    claims = Counter(name for jobs in choices.values() for name in {job.name.casefold() for job in jobs})
    planned = []
    for image, jobs in choices.items():
        kept = (job for job in jobs if (read_record(job.output("json")) or {}).get("image") == str(image))
        free = (job for job in jobs if claims[job.name.casefold()] == 1 and _is_free(job, choices))
        planned.append(next(kept, None) or next(free, jobs[-1]))
    return planned


def _is_free(job: Job, batch: Container[Path]) -> bool:
    """Whether the name holds neither another image's result nor somebody else's JSON."""
    record = read_record(job.output("json"))
    if record is None:
        return False
    owner = Path(record.get("image", ""))
    if owner in batch:
        return False
    return not owner.is_file() or not job.image.is_file() or filecmp.cmp(owner, job.image, shallow=False)


def _inputs_in(folder: Path) -> list[Path]:
    ours = tuple(f".{ending}" for ending in OUTPUT_ENDINGS)
    images = [path for path in images_in(folder) if not path.name.endswith(ours)]
    if not images:
        raise InputError(f"{folder} holds no images; subfolders are not searched, so name them too")
    # Beside pictures, arrays are their scores.
    return [path for path in images if path.suffix.lower() != ".npy"] or images
