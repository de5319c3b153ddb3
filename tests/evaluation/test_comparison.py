import csv
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg.evaluation.accumulator import MetricAccumulator
from lsm_seg.evaluation.comparison import compare
from lsm_seg.evaluation.metrics import METRICS, SHAPE_METRICS, Pool, bootstrap_draws
from lsm_seg.evaluation.report.tables import Table
from lsm_seg.evaluation.summary import band_pools
from tests.evaluation.test_metrics import scene


def sums_of(seed, wrong=0.0):
    """With that fraction of the pixels given another pixel's marginals."""
    truth, marginals = scene(seed)
    spoiled = np.random.default_rng(seed).random((*truth.shape, 1)) < wrong
    own = np.where(spoiled, marginals[::-1, ::-1], marginals)
    return MetricAccumulator(truth, [2], 5, np.maximum(truth, 0)).measure(own.argmax(-1), own)


@pytest.mark.parametrize("rings", [1, None])
@pytest.mark.parametrize("metric", [*METRICS, *SHAPE_METRICS])
def test_a_resample_is_the_pool_of_the_drawn_images(metric, rings):
    all_sums = [sums_of(seed, seed / 20) for seed in range(10)]
    drawn = [np.repeat(all_sums, draw.astype(int)) for draw in bootstrap_draws(10)[:8]]
    expected = [Pool(each, rings).metric(metric) for each in drawn]
    found = Pool(all_sums, rings).resampled().values(metric)[:8]
    np.testing.assert_allclose(found, expected, atol=1e-3 if metric == "auc" else 1e-12)


def compared(count, **models):
    """Each model is its fractions of wrong pixels, which repeat over the images."""
    pools = {
        model: band_pools([sums_of(seed, each) for seed, each in enumerate(np.resize(wrong, count))], [2])
        for model, wrong in models.items()
    }
    return compare(pools, pools["given"], list("abcdefghij")[:count], list("vwxyz"))


def test_only_a_model_that_leads_all_others_is_marked():
    assert compared(8, given=0.3, good=0.1, poor=0.2)["leaders"]["all"]["kl"] == "good"
    assert compared(8, given=0.6, one=[0, 0.3], other=[0.3, 0.02])["leaders"]["all"]["accuracy"] is None
    assert compared(3, given=0.3, good=0.1)["leaders"]["all"]["accuracy"] is None


def test_images_are_ranked_by_their_change_and_not_their_level():
    found = compared(4, given=[0.9, 0, 0.2, 0.3], model=[0.6, 0.1, 0.2, 0.25])
    ranking = found["by_image"]["model"]
    assert list(ranking["changes"]) == ["a", "d", "c", "b"] and list(found["by_image"]) == ["model"]
    assert (ranking["helped"], ranking["harmed"], ranking["unchanged"]) == (2, 1, 1)
    change = found["changes"]["model"]["all"]["accuracy"]
    assert change["interval"][0] < change["change"] < change["interval"][1]


def test_one_image_has_no_interval():
    assert compared(1, given=0.3, model=0.1)["changes"]["model"]["2"]["kl"]["interval"] is None


def test_names_stay_text_in_latex():
    text = Table("5 % & more", ["a_b", "c"], [[r"[\input{x}] $#^~", "1 ± 2"]], frozenset({(0, 1)})).latex()
    assert r"\caption{5 \% \& more}" in text and r"{a\_b} & {c} \\" in text
    assert (
        r"{[\textbackslash{}input\{x\}] \$\#\textasciicircum{}\textasciitilde{}} & \textbf{1 $\pm$ 2}" in text
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_wide_table_compiles_and_fits_the_page(tmp_path):
    table = Table("↓ 5 %", ["a_b", *"cdefg"], [["3-layer", *["-0.71 (-1.01 to -0.43)"] * 5]]).latex()
    assert "{3-layer} & {$-$0.71 ($-$1.01 to $-$0.43)}" in table
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text(preamble + table + r"\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, check=True
    )
    assert b"Overfull" not in done.stdout


@pytest.fixture
def own(mini):
    """Options for 0/1 masks, each with a small true object that the picture does not show."""
    for folder in ("photos", "truth", "rough"):
        Path(folder).mkdir()
    for number in range(2):
        truth = np.zeros((40, 60), np.uint8)
        truth[8:32, 8 : 30 + number] = 1
        Image.fromarray(60 + 120 * truth).save(f"photos/{number}.png")
        truth[5:8, 50 : 53 + number] = 1
        Image.fromarray(truth).save(f"truth/{number}.png")
        Image.fromarray(truth).save(f"rough/{number}.png")
    return "--images", "photos", "--truth", "truth", "--unary", "rough"


def test_ones_own_data_gets_the_input_and_the_default(run, own):
    assert list(run("evaluate", *own).summary["models"]) == ["unary", "auto"]


def test_harm_and_lost_objects_are_shown_without_the_model_unary(run, own):
    summary = run("evaluate", *own, "--model", "pair", "--gamma", "5").summary
    assert summary["by_image"]["pair"]["harmed"] == 2 and list(summary["models"]) == ["pair"]
    rows = list(csv.DictReader(Path("out/lost.csv").read_text().splitlines()))
    assert [(row["image"], row["class"], row["pixels"], row["became"]) for row in rows] == [
        ("1", "1", "12", "0"),
        ("0", "1", "9", "0"),
    ]
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert page.count('alt="lost object"') == 2 and "Most helped" not in page
    assert re.findall("<figcaption>fixed 0, broken (.*?)<", page) == ["12", "9"]
    # The truth's two classes are told apart, although its greys are 0 and 1.
    tile = np.array(Image.open("out/figures/harmed.png"), int)[24:230, 340:660]
    assert np.abs(tile[100, 100] - tile[100, 300]).max() > 100


def test_figures_and_tables_are_files_and_none_outlives_its_report(run):
    run("evaluate", "--model", "unary,pair")
    assert Path("out/figures/roc.pdf").read_bytes().startswith(b"%PDF")
    assert {"changes.svg", "helped.png"} <= {path.name for path in Path("out/figures").iterdir()}
    assert r"\begin{tabular}" in Path("out/tables/changes.tex").read_text(encoding="utf-8")
    run("evaluate", "--model", "unary")
    assert not [*Path("out").glob("*/changes.*"), *Path("out").glob("*/helped.*")]
    run("evaluate", "--model", "pair")
    assert Path("out/tables/changes.tex").exists()
