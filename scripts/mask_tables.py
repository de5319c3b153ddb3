"""The mask benchmark's figures, given by case and then by row, as tables."""

import numpy as np
from mask_cases import EXACT, HARD_KINDS

from lsm_seg.evaluation.report.tables import ABSENT, Table

INPUT, TUNED = "input", "tuned-crf"
_PEERS = {
    INPUT: "Input",
    "guided-filter": "Guided filter",
    "dense-crf": "Dense CRF",
    TUNED: "Dense CRF, tuned",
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


def _means(rough, exact):
    soft = {case: found for case, found in rough.items() if case.partition("/")[2] not in HARD_KINDS}

    def cell(row, key, cases, combine=np.mean):
        values = [found[row][key] for found in cases.values() if row in found]
        return _shown(key, combine(values) if values else None)

    rows = [
        [
            _name(row),
            *(
                cell(row, key, soft if "kl" in key else rough, min if key == "worst_change" else np.mean)
                for key in _FIGURES
            ),
            str(sum(_is_loss("iou", found[row], found[INPUT]) for found in rough.values())),
            cell(row, "iou", exact, min),
        ]
        for row in _rows(rough)
    ]
    headings = ["", *(heading for heading, *_ in _FIGURES.values()), "Cases harmed", "Exact masks, least IoU"]
    return Table(
        f"Means over {len(rough)} rough cases, and KL over the {len(soft)} soft ones:", headings, rows
    )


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


def _beside_tuned(rough):
    def row_for(row):
        pairs = [(found[row], found[TUNED]) for found in rough.values()]
        gains = 100 * np.array([own["band"] - crf["band"] for own, crf in pairs])
        ratios = (np.median([own[key] / crf[key] for own, crf in pairs]) for key in ("kl", "tempered_kl"))
        least = f"{gains.min():+.2f} (`{list(rough)[gains.argmin()]}`)"
        return [_name(row), f"{gains.mean():+.2f}", least, *(f"{ratio:.2f}" for ratio in ratios)]

    headings = ["", "Band, mean gain", "Least gain", "KL, median ratio", "Both tempered"]
    rows = [row_for(row) for row in _rows(rough) if row != TUNED]
    return Table("Beside the dense CRF tuned for each rough case:", headings, rows)


def tables(results):
    exact = {case: found for case, found in results.items() if case.endswith(EXACT)}
    rough = {case: found for case, found in results.items() if case not in exact}
    by_case = _by_case(rough | exact, ("iou", "band"))
    if not rough:
        return [by_case]
    return [_means(rough, exact), by_case, *([_beside_tuned(rough)] if TUNED in _rows(rough) else [])]
