"""The mask benchmark's figures, given by case and then by row, as tables."""

import numpy as np
from mask_cases import EXACT, NETWORK_CASES, SYNTHETIC_KINDS

from lsm_seg.evaluation.report.tables import ABSENT, Table

INPUT, TUNED, PROMPTED, SAMREFINER = "input", "tuned-crf", "prompted-sam2", "samrefiner"
_GROUPS = "network cases", "other cases with real errors", "synthetic cases", "exact masks"
_PEERS = {
    INPUT: "Input",
    "guided-filter": "Guided filter",
    "dense-crf": "Dense CRF",
    TUNED: "Dense CRF, tuned",
    PROMPTED: "Prompted SAM 2",
    SAMREFINER: "SAMRefiner's prompts",
}
# A figure's heading, its factor and its format.
_FIGURES = {
    "iou": ("IoU", 100, ".1f"),
    "boundary_iou": ("Boundary IoU", 100, ".1f"),
    "band": ("Band", 100, ".1f"),
    "kl": ("KL", 1, ".3f"),
    "tempered_kl": ("KL, tempered", 1, ".3f"),
    "objects_lost": ("Objects lost %", 100, ".1f"),
    "worst_change": ("Worst image", 100, "+.1f"),
    "seconds": ("Seconds", 1, ".2f"),
}


def _name(row):
    return _PEERS.get(row, f"`{row}`")


def _shown(key, value):
    _, factor, style = _FIGURES[key]
    return ABSENT if value is None else format(factor * value, style)


def _is_loss(key, figures, given):
    """Whether a figure reads worse than the input's, as both are shown."""
    own, other = (float(_shown(key, each[key])) for each in (figures, given))
    return own > other if key == "kl" else own < other


def _rows(results):
    return list(dict.fromkeys(row for found in results.values() for row in found))


def case_table(case, found):
    rows = [
        [_name(row), *(_shown(key, figures.get(key)) for key in _FIGURES), figures["worst_image"]]
        for row, figures in found.items()
    ]
    return Table(f"`{case}`:", ["", *(heading for heading, *_ in _FIGURES.values()), "Which"], rows)


def _means(title, cases):
    """Of the rows that every case has."""

    def cell(row, key):
        values = [found[row].get(key) for found in cases.values()]
        return _shown(key, None if None in values else (min if key == "worst_change" else np.mean)(values))

    rows = [
        [
            _name(row),
            *(cell(row, key) for key in _FIGURES),
            str(sum(_is_loss("iou", found[row], found[INPUT]) for found in cases.values())),
        ]
        for row in _rows(cases)
        if all(row in found for found in cases.values())
    ]
    headings = ["", *(heading for heading, *_ in _FIGURES.values()), "Cases harmed"]
    return Table(f"Means over {len(cases)} {title}:", headings, rows)


def _by_case(results, keys):
    def cell(found, row):
        if row not in found:
            return ABSENT
        return " / ".join(
            _shown(key, found[row][key]) + "↓" * _is_loss(key, found[row], found[INPUT]) for key in keys
        )

    names = _rows(results)
    rows = [[f"`{case}`", *(cell(found, row) for row in names)] for case, found in results.items()]
    title = f"{' / '.join(_FIGURES[key][0] for key in keys)} by case; ↓ is worse than the input:"
    return Table(title, ["Case", *map(_name, names)], rows)


def _group(case):
    kind = case.partition("/")[2]
    if case in NETWORK_CASES:
        return _GROUPS[0]
    return _GROUPS[3 if kind == EXACT else 2 if kind in SYNTHETIC_KINDS else 1]


def tables(results):
    groups = {
        title: {case: found for case, found in results.items() if _group(case) == title} for title in _GROUPS
    }
    return [
        table
        for title, cases in groups.items()
        if cases
        for table in (_means(title, cases), _by_case(cases, ("iou", "band")))
    ]
