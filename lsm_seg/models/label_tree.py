"""A tree over class names, as a tree file gives it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, model_validator

from lsm_seg._base.errors import InputError
from lsm_seg.formats.settings_files import Settings, Version1, read_yaml, validated

DEFAULT_LENGTH = 0.5
_SHIPPED = Path(__file__).parent / "trees"


def _walk(branch: Any) -> Iterator[tuple[str, list[str] | None]]:
    """Every name in `branch` with the classes below it; None for a class itself."""
    if isinstance(branch, list | tuple):
        for item in branch:
            yield from _walk(item)
    elif isinstance(branch, dict):
        for name, children in branch.items():
            below = list(_walk(children))
            yield str(name), [leaf for leaf, leaves in below if leaves is None] or None
            yield from below
    elif branch is not None:
        yield str(branch), None


class LabelTree(Settings):
    """`nodes` nests lists and mappings down to the class names; `lengths` gives the edge above a name."""

    version: Version1 = 1
    nodes: Any
    lengths: dict[str, NonNegativeFloat] = {}

    @model_validator(mode="after")
    def _names_agree(self) -> "LabelTree":
        names = Counter(name for name, _ in _walk(self.nodes))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"the tree repeats {', '.join(repeated)}")
        if unknown := [name for name in self.lengths if name not in names]:
            raise ValueError(f"lengths names {', '.join(unknown)}, which the tree lacks")
        return self

    def length(self, name: str) -> float:
        return self.lengths.get(name, DEFAULT_LENGTH)

    def inner_nodes(self, class_names: Sequence[str]) -> dict[str, list[int]]:
        """The labels below each inner node. The leaves must be exactly `class_names`."""
        nodes = dict(_walk(self.nodes))
        if unknown := [name for name, leaves in nodes.items() if leaves is None and name not in class_names]:
            raise InputError(f"the tree has classes that the scores lack: {', '.join(unknown)}")
        if missing := [name for name in class_names if nodes.get(name, True) is not None]:
            raise InputError(f"the tree is missing the classes {', '.join(missing)}")
        return {
            name: [class_names.index(leaf) for leaf in leaves] for name, leaves in nodes.items() if leaves
        }


def load_tree(name_or_path: str | Path, folder: Path = Path()) -> LabelTree:
    """A shipped tree by name, or a tree file; a relative path starts from `folder`."""
    shipped = {path.stem: path for path in _SHIPPED.glob("*.yaml")}
    path = shipped.get(str(name_or_path), folder / name_or_path)
    return validated(LabelTree, read_yaml(path), path)
