import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.scenes import WITH_WORKERS, image_of, run, save_scenes, snapshot

INFER = "infer photos --unary scores --threads 1"
OUT = Path("out")


def results(folder):
    written = [path for path in Path(folder).iterdir() if path.suffix != ".json" and path.name[0] != "."]
    return {path.name: path.read_bytes() for path in written}


def test_a_bad_file_stops_nothing_and_the_same_command_finishes(workspace):
    Path("scores/1.npy").rename("1.npy")
    Path("photos/broken.jpg").write_text("not a picture")
    Path("photos/._0.png").write_text("what macOS leaves on a stick")
    assert "2 of 4 images failed" in run(INFER, status=1).stderr
    assert sorted(path.name for path in OUT.glob("*.json")) == ["0.json", "2.json"]
    Path("photos/broken.jpg").unlink()
    Path("1.npy").rename("scores/1.npy")
    output = run(INFER).output
    assert "Wrote 1 " in output and "Skipped 2 " in output


@pytest.mark.parametrize(
    ("change", "options", "redone"),
    [
        (lambda: shutil.copy("scores/0.npy", "scores/1.npy"), "", 1),
        (lambda: shutil.copy("photos/0.png", "photos/1.png"), "", 1),
        (lambda: Path("out/1.marginals.npy").write_bytes(b"cut"), "", 1),
        (lambda: Path("out/1.json").write_text("{"), "", 1),
        (lambda: None, "--beta 1", 3),
        (lambda: None, "--force", 3),
    ],
)
def test_whatever_changed_is_redone(workspace, change, options, redone):
    run(INFER)
    change()
    assert f"Wrote {redone} " in run(f"{INFER} {options}").output


def test_images_of_one_name_keep_apart_in_one_run_or_several(workspace):
    for folder, number in (("a", 0), ("b", 1), ("c", 2)):
        Path(folder).mkdir()
        shutil.copy(f"photos/{number}.png", f"{folder}/x.png")
        shutil.copy(f"scores/{number}.npy", f"scores/{folder}_x.npy")
    shutil.copy("c/x.png", "c/x.bmp")
    shutil.copy("scores/2.npy", "scores/x.bmp.npy")
    for images in ("a", "b", "a b c", "c/x.png"):
        run(f"infer {images} --unary scores --threads 1")
    owners = {path.stem: image_of(path) for path in OUT.glob("*.json")}
    assert owners == {"x": "a/x.png", "b_x": "b/x.png", "x.bmp": "c/x.bmp", "c_x.png": "c/x.png"}


def test_writing_beside_the_images_harms_nothing(workspace):
    shutil.copytree("scores", "photos", dirs_exist_ok=True)
    Path("photos/0.json").write_text('{"shapes": []}')
    before = snapshot(Path("photos"))
    run("infer photos --unary photos -o photos --threads 1")
    assert "Skipped 3 " in run("infer photos --unary photos -o photos --threads 1").output
    assert before.items() <= snapshot(Path("photos")).items()


def test_no_folder_is_listed_again_for_each_image(workspace, monkeypatch):
    listed, iterdir, glob = [], Path.iterdir, Path.glob
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder.name) or iterdir(folder))
    monkeypatch.setattr(Path, "glob", lambda folder, text: listed.append(folder.name) or glob(folder, text))
    run("infer photos/0.png photos/1.png --unary scores --model unary")
    for_two = listed.count("scores")
    run("infer photos/0.png photos/1.png photos/2.png --unary scores --model unary -o scores")
    assert listed.count("scores") == 2 * for_two + 2  # The records are listed before the run and after it.


def test_a_json_file_that_does_not_parse_is_still_somebody_elses(workspace):
    OUT.mkdir()
    Path("out/0.json").write_bytes(notes := '{"label": "café"}'.encode("cp1252"))
    run(f"{INFER} --model unary")
    assert Path("out/0.json").read_bytes() == notes and Path("out/photos_0.json").exists()


@pytest.mark.parametrize(("image", "mask"), [("a.png", "a_mask.png"), ("a.jpg", "a.png")])
def test_masks_beside_their_images_are_not_segmented(workspace, image, mask):
    Path("both").mkdir()
    Image.open("photos/0.png").save(f"both/{image}")
    shutil.copy("masks/0.png", f"both/{mask}")
    run("infer both --unary both --model unary")
    assert [path.name for path in OUT.glob("*.json")] == ["a.json"]


def test_two_images_of_one_name_do_not_share_a_score_file(workspace):
    Path("more").mkdir()
    shutil.copy("photos/1.png", "more/0.png")
    command = "infer photos more --unary scores --model unary --threads 1"
    errors = run(command, status=1).stderr
    assert "2 of 4 images failed" in errors and "call this one's more_0.png.npy" in errors
    shutil.copy("scores/1.npy", "scores/more_0.png.npy")
    assert "Wrote 2 " in run(command).output


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    """The command for forty scenes, and what an undisturbed run on one thread writes."""
    folder = tmp_path_factory.mktemp("forty")
    save_scenes(folder, 40)
    command = ["infer", folder / "photos", "--unary", folder / "scores", "--model", "2-layer", "--no-cache"]
    run(*command, "--threads", 1, "-o", folder / "out")
    return command, results(folder / "out")


def wait_for_records(folder, count, process=None):
    deadline = time.monotonic() + 120
    while len(list(folder.glob("*.json"))) < count:
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.stderr.read()
        time.sleep(0.002)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_batch_resumes(forty, tmp_path, name):
    command, expected = [*forty[0], "-o", tmp_path], forty[1]
    process = subprocess.Popen(
        [sys.executable, *WITH_WORKERS, *command, "--threads", "2"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    )
    wait_for_records(tmp_path, 3, process)
    # A terminal sends Ctrl-C to the workers too; a kill leaves them behind.
    (os.killpg if name == "SIGINT" else os.kill)(process.pid, getattr(signal, name))
    _, errors = process.communicate(timeout=30)  # The workers hold the pipe, so they have ended too.
    assert process.returncode != 0 and b"Traceback" not in errors
    assert name == "SIGKILL" or [
        line for line in errors.splitlines() if line and b"40 images" not in line
    ] == [b"Aborted!"]
    assert "Skipped" in run(*command, "--threads", 1).output
    assert results(tmp_path) == expected


def test_a_cluster_that_loses_a_worker_gives_the_same_results(forty, tmp_path):
    distributed = pytest.importorskip("distributed")
    command, expected = forty
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, ThreadPoolExecutor(1) as pool:

        def kill_one():
            wait_for_records(tmp_path, 3)
            psutil.Process(cluster.workers[0].pid).kill()
            return len(list(tmp_path.glob("*.json")))

        finished_at_the_kill = pool.submit(kill_one)
        run(*command, "-o", tmp_path, "--scheduler", cluster.scheduler_address)
    assert finished_at_the_kill.result() < 40
    assert results(tmp_path) == expected
