"""The decisions that a review page saves, and whether they are about a folder's present results."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from lsm_seg._base.errors import InputError
from lsm_seg.formats.annotations import read_json
from lsm_seg.runner.data_set import DataSet
from lsm_seg.runner.review import DECISIONS_FORMAT


class Decision(NamedTuple):
    accepted: bool
    image: str  # Its file's name.


def read_decisions(path: Path) -> dict[str, Decision]:
    """By the items' ids."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("decisions"), list):
        raise InputError(f"{path}: is not a file of decisions, as review.html saves them")
    if content.get("version") != DECISIONS_FORMAT:
        raise InputError(f"{path}: this release reads only version {DECISIONS_FORMAT} of the decisions")
    decisions: dict[str, Decision] = {}
    for number, entry in enumerate(content["decisions"], 1):
        word = str(entry.get("decision")).strip().lower() if isinstance(entry, dict) else ""
        if word not in ("accept", "reject") or not isinstance(entry.get("id"), str):
            raise InputError(
                f'{path}: entry {number} needs an `id`, and "accept" or "reject" as its `decision`'
            )
        own = Decision(word == "accept", Path(str(entry.get("name", "")).partition(" · ")[0]).name)
        if decisions.setdefault(entry["id"], own).accepted != own.accepted:
            raise InputError(f"{path}: entry {number} contradicts an earlier one")
    return decisions


def images_that_left(decisions: Mapping[str, Decision], data: DataSet, ids: Collection[str]) -> list[str]:
    """Of the decisions about none of these items. Raises if one's image is still in the set."""
    others = [decisions[key].image for key in decisions.keys() - ids]
    present = {Path(each["image"]).name for each in (*data.results.values(), *data.renamed)}
    gone, all_foreign = {Path(each["image"]).name for each in data.withdrawn}, len(others) == len(decisions)
    if stale := [
        name for name in others if name not in gone and (name in present or not name or all_foreign)
    ]:
        raise InputError(
            f"{len(stale)} of the {len(decisions)} decisions are about other results than those now in "
            f"{data.folder}; save them again from its review.html, or name another with --results"
        )
    return sorted(others)
