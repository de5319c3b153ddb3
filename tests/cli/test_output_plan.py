"""No command loses a file."""

import json
import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg._base.errors import InputError
from lsm_seg.runner.plan import name_outputs
from tests.released.cases import FILES
from tests.scenes import image_of, run, scene, snapshot

pytestmark = pytest.mark.usefixtures("workspace")
OUT = Path("out")
QUICK = "--model unary --threads 1"
INFER = f"infer photos/0.png --unary scores {QUICK}"
LABELLED = "--images photos --truth masks --unary scores --threads 1"
EVALUATE = f"evaluate {LABELLED} --model unary"
links = pytest.mark.skipif(os.name != "posix", reason="makes symbolic links")


def put(path, number):
    Path(path).parent.mkdir(exist_ok=True)
    shutil.copy(f"photos/{number}.png", path)


def owners():
    return {path.stem: image_of(path) for path in OUT.glob("*.json")}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"infer photos --unary scores {QUICK}", "2.labels.png"),
        ("unary photos --unary scores", "2.unary.npy"),
        ("superpixels photos --model fast", "2.superpixels.npy"),
        (EVALUATE, "images.csv"),
        (EVALUATE, "report.html"),
        (f"cv {LABELLED}", "metrics.json"),
        (f"tune {LABELLED}", "tuned.yaml"),
        ("tradeoff photos --unary scores", "tradeoff.png"),
        ("train --images photos --truth masks", "mine.npz"),
        ("demo", "demo.png"),
    ],
)
def test_a_users_file_stops_every_command_before_any_work(command, name):
    OUT.mkdir()
    (OUT / name).write_text("mine")
    error = run(f"{command} -o {OUT / name if 'train' in command else OUT}", status=1).stderr
    assert name in error and "--force" in error and "--force" in run(command.split()[0], "--help").output
    assert snapshot(OUT) == {name: b"mine"}


@pytest.mark.parametrize("outputs", ["labels", "labels,entropy"])
def test_a_users_own_label_map_gives_way_only_to_force(outputs):
    OUT.mkdir()
    shutil.copy("masks/1.png", "out/0.labels.png")
    before = snapshot(OUT)
    assert "--force" in run(f"{INFER} --outputs {outputs}", status=1).stderr
    assert snapshot(OUT) == before
    run(f"{INFER} --outputs {outputs} --force")
    assert np.array_equal(Image.open("out/0.labels.png"), scene()[2].argmax(-1))


def test_a_users_database_is_not_written_into():
    with closing(sqlite3.connect("progress.sqlite")) as database:
        database.execute("CREATE TABLE chores (name)")
    before = Path("progress.sqlite").read_bytes()
    assert "another program's" in run(f"{EVALUATE} -o .", status=1).stderr
    assert Path("progress.sqlite").read_bytes() == before


def test_an_output_that_is_not_asked_for_is_no_obstacle():
    OUT.mkdir()
    Path("out/0.panel.png").write_text("mine")
    run(f"{INFER} --outputs labels --force")
    assert Path("out/0.panel.png").read_text() == "mine"


@pytest.mark.parametrize("options", ["", "--outputs labels"])
def test_a_result_that_the_user_corrected_is_theirs(options):
    run(INFER)
    np.save("out/0.marginals.npy", np.load("out/0.marginals.npy")[::-1])  # Of the same size.
    before = snapshot(OUT)
    assert "was changed" in run(f"{INFER} --gamma 1 {options}", status=1).stderr
    assert snapshot(OUT) == before


@pytest.mark.parametrize("link", [None, os.link, pytest.param(os.symlink, marks=links)])
def test_not_even_force_replaces_an_input(link):
    Path("classes.csv").write_text("name\nsky\ngrass\nbox\n")
    if link:
        link("classes.csv", "alias.csv")
    command = f"{EVALUATE} --classes {'alias' if link else 'classes'}.csv -o . --force"
    assert "classes.csv is an input" in run(command, status=1).stderr
    assert Path("classes.csv").read_text() == "name\nsky\ngrass\nbox\n"


def test_an_earlier_output_that_is_now_an_input_is_not_cleared_away():
    run(INFER)
    command = f"infer photos/0.png --unary out/0.marginals.npy {QUICK} --outputs labels --force"
    assert "is an input" in run(command, status=1).stderr


@pytest.mark.parametrize("force", ["", "--force"])
def test_a_stage_keeps_images_of_one_name_apart(force):
    put("x/c.png", 0)
    put("y/c.png", 1)
    for folder, scores in (("x", 2), ("x", 0), ("y", 1), ("x", 0)):
        run(f"unary {folder}/c.png --unary scores/{scores}.npy {force}")
    found = {path.name: np.load(path).argmax(-1).tolist() for path in OUT.glob("*.npy")}
    expected = [scene(number)[2].argmax(-1).tolist() for number in range(2)]
    assert found == {"c.unary.npy": expected[0], "y_c.unary.npy": expected[1]}


def test_a_moved_image_keeps_its_result():
    def infer(folder):
        return run(f"infer {folder}/c.png --unary scores/0.npy {QUICK}").output

    put("x/c.png", 0)
    infer("x")
    Path("x").rename("z")
    put("y/c.png", 1)
    infer("y")
    assert "Skipped 1" in infer("z")
    put("x/c.png", 2)
    infer("x")
    assert owners() == {name: f"{at}/c.png" for name, at in (("c", "z"), ("y_c", "y"), ("x_c", "x"))}


def test_a_copy_shares_a_result_only_if_its_scores_are_the_same():
    for folder, scores in (("x", 0), ("y", 0), ("z", 1)):
        put(f"{folder}/c.png", 0)
        run(f"infer {folder}/c.png --unary scores/{scores}.npy {QUICK}")
    assert sorted(owners()) == ["c", "z_c"]


@links
@pytest.mark.parametrize("masks", ["masks", "both"])
def test_an_image_and_a_link_to_it_each_get_their_own_masks_result(masks):
    put("both/a.png", 0)
    Path("both/b.png").symlink_to("a.png")
    for number, name in enumerate("ab"):
        shutil.copy(f"masks/{number}.png", f"{masks}/{name}_mask.png")
    run(f"infer both --unary {masks} {QUICK}")
    assert sorted(owners()) == ["a", "b"]
    for number, name in enumerate("ab"):
        assert np.array_equal(Image.open(f"out/{name}.labels.png"), Image.open(f"masks/{number}.png"))


def test_a_report_is_replaced_only_for_the_same_images():
    run(f"{EVALUATE} -o out")
    Path("photos").rename("moved")
    run(f"{EVALUATE} -o out --images moved --trimap 1")
    shutil.copytree("moved", "others", ignore=shutil.ignore_patterns("0.png"))
    assert "was written for" in run(f"{EVALUATE} -o out --images others", status=1).stderr


def test_results_without_a_record_are_replaced_only_by_their_equals():
    run(INFER)
    Path("out/0.json").unlink()
    assert "--force" in run(f"{INFER} --gamma 1", status=1).stderr
    run(INFER)
    assert list(owners()) == ["0"]


def test_a_moved_result_without_a_digest_is_left_as_it_is():
    shutil.copytree(FILES / "infer-mask", OUT)
    run("infer", FILES / "photos/0.png", "--unary", FILES / "truth", *QUICK.split())
    assert sorted(owners()) == ["0", "photos_0"]
    assert Path("out/0.labels.png").read_bytes() == (FILES / "infer-mask/0.labels.png").read_bytes()


@pytest.mark.parametrize("length", [232, 251])
def test_the_longest_file_names_get_results(length):
    put(image := f"long/{'x' * length}.png", 0)
    for expected in ("Wrote", "Skipped"):
        assert expected in run(f"infer {image} --unary scores/0.npy {QUICK}").output
    run(f"unary {image} --unary scores/0.npy")
    assert len(list(OUT.glob("xxx*"))) == 6


def destination(image="photos/0.png"):
    OUT.mkdir(exist_ok=True)
    (planned,) = name_outputs({Path(image).absolute(): ()}, OUT, {"both": ("a", "b")}, "json", False).values()
    return planned


def test_writers_at_once_never_leave_a_mix():
    start = threading.Barrier(4)

    def write(text):
        start.wait()
        (planned := destination()).check()
        planned.write({"a": text, "b": text}, {"text": text})

    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            list(pool.map(write, "wxyz"))
            files = snapshot(OUT)
            text = json.loads(files.pop("0.json"))["text"].encode()
            assert files == {"0.a": text, "0.b": text}


def test_a_name_that_another_run_took_meanwhile_is_left_to_it():
    put("x/0.png", 1)
    slow, quick = destination(), destination("x/0.png")
    quick.write({"a": "quick"})
    with pytest.raises(InputError, match="now belongs to"):
        slow.write({"a": "slow"})
    assert Path("out/0.a").read_text() == "quick" and destination().name == "photos_0"


@pytest.mark.parametrize("last", ["0.a", "0.b", "0.json"])
def test_a_run_that_is_stopped_between_two_renames_is_finished_by_the_next(last, monkeypatch):
    def replace(path, target):
        if target.name == last:
            raise KeyboardInterrupt
        os.replace(path, target)  # noqa: PTH105

    destination().write({"a": "old", "b": "old"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        destination().write({"a": "new", "b": "new"})
    assert not Path("out/0.json").exists()
    destination().write({"a": "newer"})
    assert set(snapshot(OUT)) == {"0.a", "0.json"}
