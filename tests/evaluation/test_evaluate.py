import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import lsm_seg
from lsm_seg.cli.main import main
from lsm_seg.evaluation import evaluator
from lsm_seg.evaluation.datasets.labelled import select_images
from lsm_seg.evaluation.datasets.msrc import Msrc, split_names
from lsm_seg.models import DEFAULT_MODEL
from tests.evaluation.miniature import NAMES

pytestmark = pytest.mark.usefixtures("solves")


def figures(result):
    return {
        model: {band: {**values, "seconds": None} for band, values in bands.items()}
        for model, bands in result.summary["models"].items()
    }


def test_the_figures_are_those_of_segment(run, mini):
    result = run("evaluate", "--trimap", "5,0")
    assert list(result.summary["models"]) == list(dict.fromkeys(["unary", "3-layer", DEFAULT_MODEL]))
    assert list(result.summary["models"]["unary"]) == ["all", "0", "5"]
    assert "split test. Truth: refined" in result.stdout
    data, right = Msrc(mini), []
    for name in NAMES:
        truth = data.truth(name, "refined")
        labels = lsm_seg.segment(
            Image.open(data.image_path(name)), np.load(mini / "scores" / f"{name}.npy"), model="3-layer"
        ).labels
        right.append((labels == truth)[truth >= 0])
        assert result.summary["images"]["3-layer"][name]["all"]["accuracy"] == right[-1].mean()
    overall = result.summary["models"]["3-layer"]["all"]
    assert overall["accuracy"] == np.concatenate(right).mean()
    assert list(result.summary["classes"]["3-layer"]["all"]) == ["grass", "cow"]
    rows = csv.DictReader(Path("out/metrics.csv").read_text().splitlines())
    (row,) = (row for row in rows if (row["model"], row["band"]) == ("3-layer", "all"))
    assert (float(row["kl"]), row["truth"]) == (overall["kl"], "refined")


def test_thesis_gives_every_row_and_marks_what_is_absent(run):
    pytest.importorskip("maxflow")
    pytest.importorskip("pydensecrf")
    models = run("evaluate", "--model", "thesis", "--limit", 2).summary["models"]
    assert len(models) == 9
    assert [model for model, bands in models.items() if bands["5"]["kl"] is None] == ["robust-pn"]


def test_without_extras_thesis_leaves_their_rows_out(run, monkeypatch):
    monkeypatch.setattr("lsm_seg.models.baselines.settings.find_spec", lambda module: None)
    result = run("evaluate", "--model", "thesis", "--limit", 1)
    assert len(result.summary["models"]) == 7 and "pip install PyMaxflow" in result.stderr
    assert "pip install pydensecrf2" in run("evaluate", "--model", "dense-crf", exit_code=1).stderr


def test_an_interrupted_run_goes_on_and_a_changed_file_is_solved_again(run, mini, solves, monkeypatch):
    whole = run("evaluate", "--model", "unary,bp", output="whole")
    solves.clear()
    solve = evaluator.predict

    def interrupted(*arguments, **options):
        if len(solves) == 7:
            raise KeyboardInterrupt
        return solve(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "predict", interrupted)
        run("evaluate", "--model", "unary,bp", exit_code=1)
    solves.clear()
    assert figures(run("evaluate", "--model", "unary,bp")) == figures(whole)
    assert len(solves) == 2 * (len(NAMES) - 3)

    solves.clear()
    shutil.copy(mini / "scores" / f"{NAMES[0]}.npy", mini / "scores" / f"{NAMES[1]}.npy")
    assert figures(run("evaluate", "--model", "unary,bp")) != figures(whole)
    assert len(solves) == 2


def test_bad_images_are_named_and_left_out_for_every_model(run, mini):
    data = Msrc(mini)
    data.image_path(NAMES[0]).write_bytes(b"BM")
    (mini / "scores" / f"{NAMES[1]}.npy").unlink()
    Image.new("RGB", (5, 5)).save(data.truth_path(NAMES[2]))
    options = ["--model", "unary,bp", "--truth", "standard"]
    result = run("evaluate", *options, exit_code=1)
    assert list(result.summary["data"]["failures"]) == sorted(NAMES[:3])
    assert all(f"Left out {name}" in result.stderr for name in NAMES[:3])
    assert "Images: 5 of 8 (3 left out)," in result.stdout
    Path("good.txt").write_text("\n".join(NAMES[3:]))
    assert figures(result) == figures(run("evaluate", *options, "--split", "good.txt", output="good"))


def test_folders_of_truth_score_as_msrc_s_own(run, mini):
    expected = figures(run("evaluate", "--model", "bp", "--truth", "standard"))
    Path("indexed").mkdir()
    for name in NAMES:
        truth = Msrc(mini).truth(name)
        Image.fromarray(np.where(truth < 0, 99, truth).astype(np.uint8)).save(f"indexed/{name}.png")
    for options in (
        ["--truth", mini / "GroundTruth"],
        ["--truth", "indexed", "--ignore", 99],
        ["--truth", "indexed", "--ignore", 99, "--images", mini / "Images"],
    ):
        assert figures(run("evaluate", "--model", "bp", *options)) == expected
    Path(f"indexed/{NAMES[0]}.png").unlink()
    assert (
        run("evaluate", "--model", "bp", "--truth", "indexed", "--ignore", 99).summary["data"]["images"] == 7
    )
    assert "the value 99" in run("evaluate", "--model", "bp", "--truth", "indexed", exit_code=1).stderr


def test_binary_truth_scores_the_same_however_it_marks_the_object(run, mini):
    kinds = {
        "ones": lambda cow: cow.astype(np.uint8),
        "white": lambda cow: 255 * cow.astype(np.uint8),
        "bits": lambda cow: cow,
        "void": lambda cow: np.where(cow, 1 if name == NAMES[1] else 255, 0).astype(np.uint8),
    }
    for folder in (*kinds, "sigmoid"):
        Path(folder).mkdir()
    cows = {name: Msrc(mini).truth(name) == 3 for name in NAMES[:2]}
    for name, cow in cows.items():
        np.save(f"sigmoid/{name}.npy", np.load(mini / "scores" / f"{name}.npy")[..., 3])
        for kind, paint in kinds.items():
            Image.fromarray(paint(cow)).save(f"{kind}/{name}.png")
    options = ["--images", mini / "Images", "--unary", "sigmoid", "--model", "unary"]
    found = {kind: figures(run("evaluate", *options, "--truth", kind))["unary"]["all"] for kind in kinds}
    assert found["ones"] == found["white"] == found["bits"] and found["ones"]["pixels"] == 2 * cow.size
    assert found["void"]["pixels"] == 2 * cow.size - cows[NAMES[0]].sum()


def test_a_split_file_reads_the_same_however_it_was_saved(mini):
    Path("split.txt").write_bytes(
        f'\ufeff{NAMES[2]}.bmp\r\n\r\n# a note\r\n "{NAMES[0]}",\r\nImages\\{NAMES[2]}'.encode()
    )
    assert [sample.name for sample in select_images(split="split.txt").samples] == sorted(
        [NAMES[0], NAMES[2]]
    )


def test_a_limit_is_a_seeded_sample(mini):
    first, again, other = (select_images(limit=4, seed=seed).samples for seed in (0, 0, 1))
    assert first == again != other and len(first) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--truth", "accurate"], "has no accurate truth"),
        (["--truth", "fine"], "neither a folder nor one of"),
        (["--split", "val"], "neither a file nor one of"),
        (["--images", "data"], "--images needs --truth"),
        (["--model", "4-layer"], "4-layer is neither a file"),
        (["--unary", f"data/msrc/scores/{NAMES[0]}.npy"], "one file for 8 images"),
        (["--unary", "data"], "no image could be scored"),
    ],
)
def test_bad_options_get_one_line(run, options, message):
    error = run("evaluate", *options, exit_code=1).stderr
    assert message in error and error.count("\n") == 1


@pytest.mark.parametrize("command", [["evaluate"], ["cv", "--grid", "grid.yaml"], ["tune"]])
def test_without_data_the_command_to_run_is_named(command, tmp_path, monkeypatch):
    monkeypatch.setenv("LSM_SEG_DATA", str(tmp_path))
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 1 and "lsm-seg data --download" in result.stderr


def test_images_that_the_unary_was_trained_on_get_a_warning(run, mini):
    trained = split_names("train")[0]
    shutil.copy(Msrc(mini).image_path(NAMES[0]), Msrc(mini).image_path(trained))
    shutil.copy(Msrc(mini).truth_path(NAMES[0]), Msrc(mini).truth_path(trained))
    result = run("evaluate", "--model", "unary", "--unary", "texton", "--truth", "standard", "--split", "all")
    assert "was trained on 1 of these images" in result.stderr
    assert result.summary["data"]["seen_in_training"] == [trained]


def test_real_textonboost_scores(run, msrc):
    Path("two.txt").write_text("1_9_s\n2_14_s\n")
    options = ["--data", msrc, "--unary", msrc / "TextonBoost", "--split", "two.txt", "--model", "unary"]
    images = run("evaluate", *options).summary["images"]["unary"]
    assert [bands["all"]["accuracy"] for bands in images.values()] == pytest.approx(
        [0.9330, 0.9290], abs=1e-4
    )


def test_a_class_that_got_worse_is_named_and_an_empty_mask_is_scored(run, mini):
    Path("masks").mkdir()
    for name in NAMES[:3]:
        Image.fromarray(((Msrc(mini).truth(name) == 3) & (name != NAMES[0])).astype(np.uint8)).save(
            f"masks/{name}.png"
        )
    Path("harsh.yaml").write_text("{gamma: 50, theta: 0}")
    options = ["--images", mini / "Images", "--truth", "masks", "--unary", "masks"]
    result = run("evaluate", *options, "--model", "unary,harsh.yaml")
    assert result.summary["worse"] == {"unary": [], "harsh": ["255", "0"]}
    assert (
        "harsh is worse than the input in 2 of 2 classes, by IoU %: 255 from 100.00 to 0.00" in result.stdout
    )
    plain, harsh = (bands["all"] for bands in result.summary["models"].values())
    assert (plain["boundary_iou"], plain["objects_lost"], harsh["objects_lost"]) == (1, 0, 2 / 5)
