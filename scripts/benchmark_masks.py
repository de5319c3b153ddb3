"""Score our models beside the input, the guided filter, the dense CRF and prompted SAM 2 on rough masks.

DATA holds SET/PART/{images,truth,rough/KIND}, as docs/results.md describes. Each row's results are kept in a
folder of its own in WORK, so a second run solves only what is new. Delete that folder to redo a row.
"""

from pathlib import Path

import click
import cv2
import numpy as np
import yaml
from markdown_tables import markdown
from mask_cases import (
    EXACT,
    NETWORK_CASES,
    SETS,
    dense_crf_method,
    find_cases,
    guided_filter_method,
    model_method,
    prompted_sam2_method,
)
from mask_peers import HEADER, choose_settings
from mask_tables import INPUT, PROMPTED, SAMREFINER, TUNED, case_table, tables
from plain_sam2 import Predictor
from tempering import best_temperature, tempered_kl
from tqdm import tqdm

from lsm_seg._base.cache import StageCache
from lsm_seg.evaluation.metrics import Pool
from lsm_seg.formats.writing import json_bytes
from lsm_seg.models.loading import load_model

ABLATIONS = {"sam2-fusion": {"layers.1.weight": 0}, "sam2-regions": {"layers.1.fusion": 0}}
PROMPTING = {PROMPTED: Predictor.refined, SAMREFINER: Predictor.excavated}
ROWS = ",".join([INPUT, "guided-filter,dense-crf", TUNED, *PROMPTING, "guided,auto,sam2", *ABLATIONS])
SETTINGS = Path(__file__).parents[1] / "configs" / "benchmark-masks.yaml"


def method_for(row, model, case, settings):
    if row == INPUT:
        return model_method(row, "unary", peer=True)
    if row == "guided-filter":
        return guided_filter_method(settings[row])
    if row == "dense-crf":
        return dense_crf_method(settings[row])
    if row == TUNED:  # For an exact mask, tuning would switch it off.
        return dense_crf_method(settings[row][str(case)]) if str(case) in settings[row] else None
    if row in PROMPTING:
        return prompted_sam2_method(row, PROMPTING[row]) if SETS[case.set].classes == 2 else None
    if row in ABLATIONS:
        return model_method(row, load_model("sam2").override(ABLATIONS[row]))
    return model_method(row, model)


def measure(case, methods, samples):
    """Image by image, so that each is read once."""
    by_image = [
        [case.measure(method, sample) for method in methods.values()]
        for sample in tqdm(samples, str(case), leave=False, disable=None)
    ]
    return dict(zip(methods, zip(*by_image, strict=True), strict=True))


def overlap(all_sums, metric, binary):
    """The foreground's, averaged over images; or pooled, and averaged over classes."""
    if binary:
        return float(np.nanmean([Pool([image_sums]).by_class(metric)[1] for image_sums in all_sums]))
    return Pool(all_sums).metric(metric)


def figures(case, samples, measured, given, validation):
    all_sums, binary = [each.image_sums for each in measured], SETS[case.set].classes == 2
    changes = [
        overlap([own.image_sums], "miou", binary) - overlap([other.image_sums], "miou", binary)
        for own, other in zip(measured, given, strict=True)
    ]
    had, lost = np.sum(
        [image_sums.objects[:, int(binary) :] for image_sums in all_sums], axis=(0, 2)
    ).tolist()
    found = {
        "iou": overlap(all_sums, "miou", binary),
        "boundary_iou": overlap(all_sums, "boundary_iou", binary),
        "band": Pool(all_sums, 1).metric("accuracy"),
        "kl": Pool(all_sums).metric("kl"),
        "objects_lost": lost / max(had, 1),
        "worst_change": float(np.nanmin(changes)),
        "worst_image": samples[np.nanargmin(changes)].name,
        "seconds": float(np.median([image_sums.seconds for image_sums in all_sums])),
    }
    if validation:
        temperature = best_temperature([each.losses for each in validation])
        tempered = float(tempered_kl([each.losses for each in measured], temperature))
        found |= {"temperature": temperature, "tempered_kl": tempered}
    return found


def score_case(case, models, settings, part, limit, temper):
    methods = {row: method for row in models if (method := method_for(row, models[row], case, settings))}
    samples = case.samples(part, limit)
    measured = measure(case, methods, samples)
    validation = measure(case, methods, case.searched(limit)[::2]) if temper and case.kind != EXACT else {}
    return {
        row: figures(case, samples, measured[row], measured[INPUT], validation.get(row)) for row in methods
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path), default="out/masks")
@click.option("--rows", default=ROWS, show_default=True, help="Peers and presets. The input always is one.")
@click.option(
    "--model",
    "extra",
    type=(str, str),
    multiple=True,
    metavar="NAME FILE|YAML",
    help="A further row, from a model file or from settings like '{gamma: 1}'. May be repeated.",
)
@click.option(
    "--cases", default="", help="Sets, kinds or cases, like network,davis,exact,sod/amulet.  [default: all]"
)
@click.option("--part", type=click.Choice(["test", "validation"]), default="test", show_default=True)
@click.option(
    "--limit", type=click.IntRange(min=1), help="At most this many images of a case, evenly spread."
)
@click.option("--settings", type=click.Path(path_type=Path), default=SETTINGS, help="The peers' settings.")
@click.option("--tune", is_flag=True, help="First choose those on validation, and write them.")
@click.option("--temper", is_flag=True, help="Give KL after a temperature fitted on validation too.")
@click.option("--cache-dir", type=Path, help="Keep SAM 2's work here, which the times then leave out.")
@click.option("--every-figure/--brief", default=True, help="Whether to print a table for each case too.")
def benchmark(data, work, rows, extra, cases, part, limit, settings, tune, temper, cache_dir, every_figure):
    cv2.setNumThreads(1)
    wanted = set(cases.split(","))
    wanted |= set(NETWORK_CASES) if "network" in wanted else set()
    found = find_cases(data, work, StageCache(cache_dir))
    cases = [case for case in found if wanted & {"", case.set, case.kind, str(case)}]
    if not cases:
        raise click.ClickException(f"{data} holds no such case; the sets are {', '.join(SETS)}")
    if tune:
        chosen = choose_settings([case for case in cases if case.kind != EXACT], limit)
        settings.write_text(
            HEADER + yaml.safe_dump(chosen, sort_keys=False, default_flow_style=None), "utf-8"
        )
    peers = yaml.safe_load(settings.read_bytes())
    models = {row: row for row in (INPUT, *filter(None, rows.split(",")))}
    models |= {name: yaml.safe_load(model) if model.startswith("{") else model for name, model in extra}
    results = {str(case): score_case(case, models, peers, part, limit, temper) for case in cases}
    (work / f"{part}.json").write_bytes(json_bytes({"version": 1, "limit": limit, "cases": results}))
    details = [case_table(case, found) for case, found in results.items() if every_figure]
    click.echo("\n\n".join(markdown(table) for table in [*details, *tables(results)]))


if __name__ == "__main__":
    benchmark()
