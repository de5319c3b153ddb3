"""Which images a command covers, and a name for each one's outputs that no other image has."""

import filecmp
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lsm_seg._base.errors import InputError
from lsm_seg.batch.outputs import OUTPUT_ENDINGS, read_record
from lsm_seg.io.cache import content_key
from lsm_seg.io.images import IMAGE_SUFFIXES, JPEG_SUFFIXES
from lsm_seg.io.score_files import image_names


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
        for image in _images_in(path) if path.is_dir() else [path]:
            images.setdefault(image.resolve(), image.parent.resolve() / image.name)
    return list(images.values())


def without_masks(images: Sequence[Path], file_for: Callable[[Path], Path]) -> list[Path]:
    """`images` less those that are another's scores. Of photo.jpg and photo.png, the JPEG is the image."""
    paired = {}
    for image in images:
        with suppress(InputError):  # Reported when the image is surveyed.
            paired[image.resolve()] = file_for(image).resolve()
    mutual = {image for image, scores in paired.items() if paired.get(scores) == image}
    masks = {
        scores
        for image, scores in paired.items()
        if image not in mutual or (image.suffix.lower() in JPEG_SUFFIXES and scores.suffix.lower() == ".png")
    }
    return [image for image in images if image.resolve() not in masks]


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


def _images_in(folder: Path) -> list[Path]:
    ours = tuple(f".{ending}" for ending in OUTPUT_ENDINGS)
    images = sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not path.name.endswith(ours)
    )
    if not images:
        raise InputError(f"{folder} holds no images; subfolders are not searched, so name them too")
    # Beside pictures, arrays are their scores.
    return [path for path in images if path.suffix.lower() != ".npy"] or images
