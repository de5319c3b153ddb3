"""What `tune` found, in words."""

from collections.abc import Mapping
from typing import Any

from lsm_seg.evaluation.report.tables import ABSENT, Table, figure
from lsm_seg.evaluation.summary import Summary

_RIVALS = {"scores": "the scores alone", "start": "the starting model"}
KEPT_WORDS = {
    "tuned": "",
    "start": ". No trial was as good in every objective, so this is the starting model",
    "scores": ". No model was as good as the scores alone, so this one leaves them as they are",
}


def tuning_text(summary: Summary) -> str:
    rows = [
        [
            key,
            *(ABSENT if entry[column] is None else f"{entry[column]:g}" for column in ("start", "tuned")),
            f"{entry['low']:g} to {entry['high']:g}",
        ]
        for key, entry in summary["parameters"].items()
    ]
    title = f"{len(summary['trials'])} trials on {len(summary['fitted'])} images"
    lines = [Table(title, ["Parameter", "Start", "Tuned", "Range"], rows).text(), ""]
    if not summary["held_out"]:
        lines.append("No image was held out, so these figures on the fitted images overstate the gain.")
    where = f"{len(summary['held_out'])} held-out images" if summary["held_out"] else "the fitted images"
    for check in summary["checks"]:
        metric = check["objective"].partition("@")[0]
        lines.append(f"{check['objective']} on {where}, unary {check['unary']}:")
        if "tuned" not in check:
            lines.append("  their truth cannot give this figure")
            continue
        lines.append(
            "  " + ", ".join(f"{name} {figure(metric, check[name])}" for name in (*_RIVALS, "tuned"))
        )
        lines += [f"  {_verdict(metric, check[f'over_{name}'], rival)}" for name, rival in _RIVALS.items()]
    if summary["kept"] != "tuned":
        lines.append(f"Tuning did not help{KEPT_WORDS[summary['kept']]}.")
    return "\n".join(lines)


def _verdict(metric: str, result: Mapping[str, Any], rival: str) -> str:
    gain, interval = result["gain"], result["interval"]
    word = "No gain" if gain <= 0 else "Gain" if interval and interval[0] > 0 else "No clear gain"
    spread = " to ".join(figure(metric, end, "+") for end in interval or ())
    return f"{word} over {rival}: {figure(metric, gain, '+')}" + (
        f" (95 % interval {spread})" if spread else ""
    )
