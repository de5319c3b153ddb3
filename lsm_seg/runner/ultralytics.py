"""What Ultralytics needs to train from a folder's YOLO files: `data.yaml`, and its layout of folders."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import yaml

from lsm_seg._base.atomic import writing
from lsm_seg._base.cache import checksum
from lsm_seg.runner.data_set import relative_names
from lsm_seg.runner.records import Record

_PARTS = re.compile(r"(?P<train>train(ing)?\d*)|(?P<val>val(id(ation)?)?\d*)|(?P<test>test\d*)")
Links = Mapping[str, str | None]  # By name. One that had to be a copy has its checksum.


def link_training_set(folder: Path, records: Mapping[str, Record], earlier: Links) -> Links:
    """Link each image and its labels under one name, in place of the `earlier` links. Other files stay."""
    images, targets = [each["image"] for each in records.values()], dict[str, Path]()
    names = {image: _in_its_part(PurePosixPath(name)) for image, name in relative_names(images).items()}
    stems = Counter(name.with_suffix("") for name in names.values())
    for name, image in zip(records, images, strict=True):
        own = names[image].with_suffix("")
        link = f"yolo/images/{own if stems[own] == 1 else names[image]}"
        targets[link + names[image].suffix] = Path(image)
        # Ultralytics finds the labels by replacing the last folder that is called images.
        targets["/labels/".join(f"{link}.txt".rsplit("/images/", 1))] = (folder / name).with_suffix(".txt")
    ours = (name for name in {*earlier, *targets} if name.startswith("yolo/") and ".." not in name.split("/"))
    for name in ours:
        with suppress(OSError):
            if (path := folder / name).is_symlink() or earlier.get(name) == checksum(path):
                path.unlink()
                if name not in targets:
                    os.removedirs(path.parent)
    return {name: _link(folder / name, target) for name, target in sorted(targets.items())}


def _in_its_part(path: PurePosixPath) -> PurePosixPath:
    """Under the part that one of its folders is called like, or else for training."""
    named = (found.lastgroup for each in path.parent.parts if (found := _PARTS.fullmatch(each.lower())))
    part = next(named, None)
    return path if path.parts[0] == part else (part or "train/rest") / path


def _link(path: Path, target: Path) -> str | None:
    with writing(path), suppress(FileExistsError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.symlink_to(os.path.relpath(target, path.parent))
        except (OSError, ValueError):  # Windows allows few of its users to make links.
            with target.open("rb") as source, path.open("xb") as copy:
                shutil.copyfileobj(source, copy)
            return checksum(path)
    return None


def data_yaml(links: Links, names: Sequence[str]) -> str:
    """Without a `path`, its folders start from the file."""
    used = {name.split("/")[2] for name in links if name.startswith("yolo/images/")}
    parts = {part: f"yolo/images/{part}" for part in _PARTS.groupindex if part in used}
    train = next(iter(parts.values()), "yolo/images/train")
    content = {"train": train, "val": parts.get("test", train)} | parts | {"names": dict(enumerate(names))}
    caution = "# No images are held out. For honest figures, put some in a subfolder called val.\n"
    return caution * (content["val"] == train) + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
