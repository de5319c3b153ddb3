"""What Ultralytics needs to train from a folder's YOLO files: `data.yaml`, and its layout of folders."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import yaml

from lsm_seg._base.atomic import writing
from lsm_seg.runner.data_set import relative_names
from lsm_seg.runner.records import Record

_IMAGES = PurePosixPath("yolo/images")
_PARTS = {"train": r"train(ing)?\d*", "val": r"val(id(ation)?)?\d*", "test": r"test\d*"}


def link_training_set(folder: Path, records: Mapping[str, Record], earlier: Collection[str]) -> list[str]:
    """Link each image and its labels under one name, in place of the `earlier` links. Returns their names."""
    images, targets = [each["image"] for each in records.values()], dict[str, Path]()
    names = relative_names(images, (Path(image).parent for image in images))
    stems = Counter(os.path.splitext(name)[0] for name in names.values())  # noqa: PTH122
    for name, image in zip(records, images, strict=True):
        own, ending = os.path.splitext(names[image])  # noqa: PTH122
        link = f"{_IMAGES}/{own if stems[own] == 1 else names[image]}"
        targets[link + ending] = Path(image)
        # Ultralytics finds the labels by replacing the last folder that is called images.
        targets["/labels/".join(f"{link}.txt".rsplit("/images/", 1))] = (folder / name).with_suffix(".txt")
    for name in {*earlier} | {name for name in targets if (folder / name).is_symlink()}:
        if name.startswith("yolo/") and ".." not in name.split("/"):
            (folder / name).unlink(missing_ok=True)
    for name, target in targets.items():
        with writing(link_path := folder / name):
            _link(link_path, target)
    for name in {*earlier} - {*targets}:
        with suppress(OSError):
            os.removedirs((folder / name).parent)
    return sorted(targets)


def _link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.symlink_to(os.path.relpath(target, path.parent))
    except FileExistsError:
        raise
    except (OSError, ValueError):  # Windows allows few of its users to make links.
        shutil.copyfile(target, path)


def data_yaml(links: Collection[str], names: Sequence[str]) -> str:
    """Subfolders called train, val or test are the parts. Without a `path`, they start from the file."""
    images = [PurePosixPath(name) for name in links if not name.endswith(".txt")]
    parts = {
        part: sorted(
            {
                str(each)
                for image in images
                for each in image.parents
                if re.fullmatch(words, each.name.lower())
            }
        )
        for part, words in _PARTS.items()
    }
    split = parts["train"] and parts["val"]
    content = (
        {part: own for part, own in parts.items() if own}
        if split
        else dict.fromkeys(("train", "val"), str(_IMAGES))
    )
    caution = "# No images are held out. For honest figures, put some in subfolders called train and val.\n"
    text = yaml.safe_dump(content | {"names": dict(enumerate(names))}, sort_keys=False, allow_unicode=True)
    return caution * (not split) + text
