"""An answer does not depend on the way in which it was asked for."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lsm_seg
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.config import PROCESS_BYTES
from lsm_seg.engine.read import lazy_file
from lsm_seg.engine.read.lazy import LazyScores
from tests.properties.inputs import CUTS, DENSE, KINDS, arrays_of, assert_same, question, scene, written
from tests.scenes import read_scores, run

TILED = "--max-memory", "0.3035"


@pytest.mark.parametrize("kind", KINDS)
def test_arrays_paths_threads_and_the_command_give_one_answer(kind):
    asked = question(kind, seed=1)
    result = asked.of_arrays()
    assert_same(arrays_of(result), arrays_of(asked.but(threads=1).of_paths()))
    assert_same(arrays_of(result), arrays_of(pickle.loads(pickle.dumps(asked.of_arrays()))))
    *arrays, record = written(asked.command())
    assert_same(arrays_of(result), arrays)
    assert (record["gap"], record["changed"]) == (result.gap, result.changed)
    listed = [(each["name"], each["value"]) for each in record.get("classes", ())]
    assert listed[: len(result.classes)] in ([], [(each.name, each.value) for each in result.classes])


@pytest.mark.parametrize("kind", sorted({*KINDS} - {*CUTS, "model"}))
def test_the_batch_its_order_and_a_resumed_run_do_not_matter(kind):
    commands = {name: question(kind, seed).command(name) for seed, name in enumerate("ab")}
    images = [words[1] for words in commands.values()]
    options = [word.partition("/")[0] for word in commands["a"][2:]] + ["--threads", "1"]
    run("infer", *images, *options, "-o", "batch")
    run("infer", images[1], *options, "-o", "resumed")
    alone = written([], "resumed", "b")
    assert "Skipped 1" in run("infer", *images[::-1], *options, "-o", "resumed").output
    assert_same(written([], "batch", "b"), alone)
    assert_same(written([], "batch", "a"), written([], "resumed", "a"))
    assert Path("batch/review.csv").read_bytes() == Path("resumed/review.csv").read_bytes()


def test_workers_do_not_matter():
    kinds = ["scores", "mask", "sigmoid", "sparse", "coarse"]
    for kind in kinds:
        question(kind).saved(kind)
    for threads in "12":
        run("infer images --unary scores --outputs labels,marginals --threads 0 -o 0".replace("0", threads))
    for kind in kinds:
        assert_same(written([], "1", kind), written([], "2", kind))


@pytest.mark.parametrize("rows", [(8, 60), (60, 8, 8), (8, 8, 144), (8, 60, 60)])
def test_a_batch_has_one_void_or_stops(rows):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for seed, count in enumerate(rows):
        image, _, mask = scene(seed)
        mask[: min(count, 100)] = 255
        Image.fromarray(image).save(f"images/{seed}.png")
        Image.fromarray(mask * (mask == 255) if count > 100 else mask).save(f"masks/{seed}.png")
    command = "infer images --unary masks --outputs labels,marginals --threads 1"
    if 2 * rows.count(8) < len(rows):
        assert "--unknown 255" in run(command, status=1).stderr
        return
    assert "255 is void in 1 masks" in run(command).stderr
    for seed in range(len(rows)):
        labels, marginals, record = written([], name=seed)
        assert labels.max() < 255 and marginals.shape[-1] == 4 and record["void"] == [255]
        assert [each["value"] for each in record["classes"]] == [0, 1, 2, 3]


@pytest.mark.parametrize("overview", [1536, 100])
@pytest.mark.parametrize("kind", KINDS)
def test_tiles_give_the_classes_rules_and_labels_of_the_whole(kind, overview, monkeypatch):
    monkeypatch.setattr("lsm_seg.refiner.stats._LONGEST_OVERVIEW", overview)
    words = question(kind, seed=2).command()
    whole, _, told = written(words, "whole")
    limit = (PROCESS_BYTES + 0.6 * (told["estimated_bytes"] - PROCESS_BYTES)) / 1e9
    tiled, _, also = written([*words, "--max-memory", limit, "--threads", 1], "tiled")
    assert "tiles" in also or kind not in (*DENSE, *CUTS)
    assert (told["rules"], told["scores"]) == (also["rules"], also["scores"])
    for one, other in zip(told.get("classes", ()), also.get("classes", ()), strict=True):
        assert one | {"pixels": 0} == other | {"pixels": 0}
    # GrabCut sees only the overview of a large image.
    assert kind == "cut-grabcut" or told["chosen"].get("roughness") == pytest.approx(
        also["chosen"].get("roughness"), abs=0.1
    )
    assert np.mean(whole == tiled) >= 0.995


@pytest.mark.parametrize("seed", range(12))
def test_the_void_of_a_large_mask_is_that_of_the_whole(seed, monkeypatch):
    """The rules see only an excerpt of it, while its void and its objects have nearly the same area."""

    monkeypatch.setattr(lazy_file, "_MOST_VALUES", 1 << 19)
    random, mask = np.random.default_rng(seed), np.zeros((700, 900), np.uint8)
    for top, left in random.integers((100, 0), (660, 860), (random.integers(3, 60), 2)):
        mask[top : top + 40, left : left + 40] = random.integers(1, 4)
    mask.ravel()[: int(np.count_nonzero(mask) * (0.97, 1.03)[seed % 2])] = 255
    np.save("m.npy", mask)
    whole = read_scores("m.npy", mask.shape, ScoreOptions())
    lazy = LazyScores.open(Path("m.npy"), mask.shape, ScoreOptions(), Path("copy.npy"), 1e9)
    assert (255 in whole.classes.values) == seed % 2 and lazy.classes == whole.classes


def test_a_tiled_cut_keeps_thin_parts():
    image, truth, _ = scene(0)
    mask = np.uint8(truth == 1)
    mask[100, 10:-10] = mask[10:-10, 101] = 1
    image[mask > 0] = 210, 70, 50
    asked = question("cut-mask").but(mask=mask)
    labels = written([*type(asked)("cut_out", image, asked.options).command(), *TILED])[0]
    assert labels[(mask > 0) & (truth != 1)].mean() > 0.95


@pytest.mark.parametrize("kind", CUTS)
def test_a_cutter_gives_what_one_call_does(kind):
    asked = question(kind, seed=3)
    prompts = dict(asked.options)
    cutter = lsm_seg.Cutter(asked.image, prompts.pop("model", "auto"))
    assert_same(arrays_of(cutter.add(**prompts)), arrays_of(asked.of_arrays()))
