import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import ExifTags, Image
from scipy.stats import entropy

from lsm_seg.api.segmentation import segment
from lsm_seg.cli.main import main
from lsm_seg.data.classes import MSRC_CLASSES
from tests.scenes import run, scene, snapshot

pytestmark = pytest.mark.usefixtures("workspace")
INFER = "infer photos/0.png --unary scores/0.npy"
IMAGE, TRUTH, LOGITS = scene()
OUT = Path("out")


def record(name="0"):
    return json.loads((OUT / f"{name}.json").read_text())


def test_the_summary_leads_with_what_was_found_and_keeps_the_bounds_for_verbose(workspace):
    brief, full = run(INFER).stdout, run(f"{INFER} --force --verbose").stdout
    assert "found" in brief.splitlines()[0] and "pixels changed" in brief and "certificate" in brief
    for detail in ("upper bound", "network", "strength"):
        assert detail in full and detail not in brief


def test_the_outputs_hold_what_segment_returns():
    assert "from logits" in run(f"{INFER} --beta 2 --gamma 0.5").output
    expected = segment(IMAGE, LOGITS, beta=2, gamma=0.5)
    assert set(snapshot(OUT)) == {"0.json", "0.labels.png", "0.marginals.npy", "0.entropy.png", "0.panel.png"}
    assert Image.open("out/0.labels.png").mode == "P"
    np.testing.assert_array_equal(Image.open("out/0.labels.png"), expected.labels)
    np.testing.assert_array_equal(np.load("out/0.marginals.npy"), expected.marginals, strict=True)
    np.testing.assert_allclose(
        Image.open("out/0.entropy.png"), 255 * entropy(expected.marginals, base=3, axis=-1), atol=0.51
    )
    for name in ("upper_bound", "gap", "converged", "iterations", "energy", "energy_lower_bound"):
        assert record()[name] == getattr(expected, name)
    assert record()["settings"]["beta"] == 2


def test_a_real_image_with_its_textonboost_scores(msrc):
    result = run(
        "infer",
        msrc / "Images/2_14_s.bmp",
        "--unary",
        msrc / "TextonBoost/2_14_s.c_unary",
        "--model",
        "3-layer",
        "--superpixels",
        msrc / "Edison",
    )
    assert "from probabilities" in result.output and "tree" in result.output
    found = record("2_14_s")
    assert found["upper_bound"] >= 1674088.6 and found["upper_bound"] - found["gap"] <= 1674092.2
    assert {colour for _, colour in Image.open("out/2_14_s.labels.png").convert("RGB").getcolors()} <= set(
        MSRC_CLASSES.colours
    )


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_a_mask_keeps_its_values_and_colours(mode):
    values, palette = (
        np.array([0, 15, 8], np.uint8),
        np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8),
    )
    mask = Image.fromarray(values[LOGITS.argmax(-1)])
    mask.putpalette(palette.tobytes())
    mask.convert(mode).save("mask.png")
    run("infer photos/0.png --unary mask.png --model 3-layer")
    labels = Image.open("out/0.labels.png")
    assert np.mean(np.asarray(labels.convert("RGB")) == palette[values[TRUTH]]) > 0.98
    assert mode == "RGB" or np.mean(np.asarray(labels) == values[TRUTH]) > 0.98


def test_an_upside_down_picture_is_turned_and_that_is_said():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(IMAGE[::-1, ::-1]).save("turned.png", exif=exif)
    assert "EXIF" not in run(INFER).output
    # Turned, the scores have the same outlines, with sky and grass swapped.
    assert "--layout hwc" in run("infer turned.png --unary scores/0.npy", status=1).output
    assert "EXIF" in run("infer turned.png --unary scores/0.npy --layout hwc").output
    np.testing.assert_array_equal(np.load("out/turned.marginals.npy"), np.load("out/0.marginals.npy"))


def test_a_name_that_the_terminal_cannot_show():
    Path("photos/0.png").rename("牛.png")
    result = CliRunner("cp1252").invoke(main, "infer 牛.png --unary scores/0.npy --no-cache")
    assert result.exit_code == 0 and (OUT / "牛.labels.png").exists()


def test_a_tree_writes_its_inner_nodes():
    Path("classes.txt").write_text("sky\ngrass\nbox\n")
    Path("mine.yaml").write_text("gamma: 1\ntree: {nodes: [{stuff: [sky, grass]}, box]}")
    run(f"{INFER} --model mine.yaml --classes classes.txt")
    assert record()["nodes"] == ["stuff"]
    np.testing.assert_allclose(
        np.load("out/0.nodes.npy")[..., 0], np.load("out/0.marginals.npy")[..., :2].sum(-1), atol=1e-6
    )


def test_a_volume_gets_arrays():
    images, truth, logits = map(np.stack, zip(*(scene(seed, (24, 32)) for seed in range(5)), strict=True))
    tifffile.imwrite("stack.tif", images[..., 0].astype(np.uint16) * 257)
    np.save("stack.npy", logits)
    run("infer stack.tif --unary stack.npy --spacing 2,1,1 --model pair --gamma 2")
    assert np.mean(np.load("out/stack.labels.npy") == truth) > 0.95
    assert np.load("out/stack.entropy.npy").shape == truth.shape


def test_three_axes_that_could_be_slices_or_channels_name_the_option():
    stack = np.stack([IMAGE[..., 0]] * 6)
    np.save("stack.npy", stack)
    np.save("sigmoid.npy", np.stack([LOGITS[..., 2] - LOGITS[..., 0]] * 6))
    command = "infer stack.npy --unary sigmoid.npy --model unary"
    assert re.search("--spacing .* --layout chw", run(command, status=1).output)
    assert "6×48×64, 2 classes" in run(f"{command} --spacing 1,1,1").output
    assert "48×64, 6 classes" in run(f"{command} --layout chw").output

    tifffile.imwrite("bands.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    command = "infer bands.tif --unary scores/0.npy --model unary"
    assert "channels, give --layout hwc" in run(command, status=1).output
    assert " 48×64, 3 classes" in run(f"{command} --layout hwc").output


def test_more_than_256_classes_get_an_array():
    np.save("many.npy", np.eye(300)[TRUTH[::4, ::4] + np.int32(297)])
    run("infer photos/0.png --unary many.npy --model unary --outputs labels")
    assert set(snapshot(OUT)) == {"0.json", "0.labels.npy"}
    assert np.mean(np.load("out/0.labels.npy") - 297 == TRUTH) > 0.99


def test_a_baseline_has_no_certificate():
    assert "no certificate" in run(f"{INFER} --model mean-field").output
    assert record()["upper_bound"] is None


def test_stopping_short_is_said():
    assert "did not converge" in run(f"{INFER} --solver frank-wolfe --max-iter 1 --tol 1e-9").stderr
    assert record()["converged"] is False


def test_no_file_of_other_settings_is_left_beside_a_record():
    run(INFER)
    run(f"{INFER} --beta 1 --outputs labels")
    assert set(snapshot(OUT)) == {"0.json", "0.labels.png"}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("infer absent.png --unary scores/0.npy", 1, "absent.png: No such file"),
        ("infer photos/0.png --unary absent.npy", 1, "absent.npy"),
        ("infer photos/0.png --unary cut.npy", 1, "cut.npy"),
        ("infer photos/0.png --unary nan.npy", 1, "NaN"),
        ("infer photos/0.png --unary small.npy", 1, "small.npy: the scores are 40×64×3"),
        ("infer photos --unary scores/0.npy", 1, "one file for 3 images"),
        ("infer photos/0.png --unary out/0.marginals.npy", 1, "is an input"),
        (f"{INFER} --superpixels small.npy", 1, "small.npy: the superpixels"),
        (f"{INFER} --superpixels masks/0.png", 1, "0.png: regions must be saved as"),
        (f"{INFER} --spacing 1,1,1,1", 1, "spacing needs two numbers"),
        ("infer absent.png --unary scores", 1, "absent.png: No such file"),
        (f"{INFER} --alpha 1.5", 1, "alpha"),
        (f"{INFER} --beta -1", 1, "beta"),
        (f"{INFER} --tol nan", 1, "tol"),
        (f"{INFER} --solver newton", 2, "--solver"),
        (f"{INFER} --outputs labels,pictures", 2, "pictures"),
        (f"{INFER} --max-memory 0.1 --force", 1, "--max-memory"),
        (f"{INFER} --max-memory nan", 2, "--max-memory"),
        ("infer photos/0.png --unary logits.pt", 1, "must be saved as one of .npy"),
        (f"{INFER} -o cut.npy/out", 1, "cannot write"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_earlier_results(command, status, message):
    Path("cut.npy").write_bytes(Path("scores/0.npy").read_bytes()[:1000])
    np.save("nan.npy", LOGITS * np.nan)
    Path("logits.pt").touch()
    np.save("small.npy", LOGITS[:40])
    run(INFER)
    before = snapshot(OUT)
    (line,) = run(command, status=status).output.splitlines()
    assert message in line
    assert snapshot(OUT) == before


def test_a_full_disk_leaves_earlier_results_and_the_same_command_finishes():
    resource = pytest.importorskip("resource")
    run(f"{INFER} --beta 1 -o expected")
    run(f"{INFER} --beta 2")
    before = snapshot(OUT)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The system cuts writes short, as on a full disk: the labels fit, the marginals do not.
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, usual[1]))
    try:
        (line,) = run(f"{INFER} --beta 1", status=1).output.splitlines()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "cannot write" in line and "0.marginals.npy" in line
    assert snapshot(OUT) == before
    run(f"{INFER} --beta 1")
    assert snapshot(OUT)["0.marginals.npy"] == Path("expected/0.marginals.npy").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_under_a_memory_cap_a_large_image_is_refused_and_a_small_one_is_done():
    Image.new("1", (15000, 15000)).save("photos/1.png")  # Above Pillow's own limit too.
    np.save("scores/1.npy", LOGITS[:10, :10])
    command = f"ulimit -v 3000000; {shlex.quote(sys.executable)} -m lsm_seg unary photos --unary scores"
    process = subprocess.run(
        f"{command} --threads 1 --no-cache",
        shell=True,
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each of its threads reserves address space.
    )
    assert process.returncode == 1
    limit = re.search(r"15000×15000 .* limit of ([\d.]+) GB; \d+×\d+ would fit", process.stderr)
    assert float(limit[1]) < 3
    assert sorted(path.name for path in OUT.glob("*.npy")) == ["0.unary.npy", "2.unary.npy"]


def write_header(name, shape):
    with Path(name).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})


def test_size_is_judged_from_headers_and_the_advice_would_fit():
    def headers_only(height, width):
        write_header("huge.npy", (height, width, 3))
        write_header("huge_scores.npy", (21, height, width))
        return run("tradeoff huge.npy --unary huge_scores.npy --max-memory 4", status=1).output

    refusal = headers_only(30000, 40000)
    assert "30000×40000 pixels with 21 classes" in refusal
    fitting = refusal.split(" would fit")[0].split()[-1].split("×")
    assert "cannot be read" in headers_only(*map(int, fitting))


@pytest.mark.parametrize(
    "command",
    [
        "superpixels large",
        "unary large --unary scores",
        "tradeoff large --unary scores",
        "train --images large --truth masks -o mine.npz",
        *(f"{name} --images large --truth masks --unary scores" for name in ("evaluate", "cv", "tune")),
    ],
)
def test_every_command_has_the_same_limits(command, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)  # So that the picture is far above Pillow's limit.
    Path("large").mkdir()
    Image.new("1", (4000, 3000)).save("large/0.png")
    error = run(f"{command} --max-memory 0.4", status=1).stderr
    assert re.search("3000×4000 pixels .* limit of 400.0 MB; .* would fit", error)


def test_an_images_channels_count_towards_its_memory():
    for channels, message in ((3, "cannot be read"), (200, "would fit")):
        write_header("bands.npy", (1200, 1600, channels))
        assert message in run("unary bands.npy --unary scores/0.npy --max-memory 4", status=1).output


def test_roughness_is_an_option_which_the_summary_names_where_doubt_remains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y, x = np.indices((96, 112))
    disc = np.hypot(y - 48, x - 56) < 28
    image = np.uint8(np.where(disc[..., None], (200, 60, 50), (60, 110, 90)))
    unsure = np.where(disc, np.float32(0.65), np.float32(0.35))
    Image.fromarray(image).save("disc.png")
    Image.fromarray(np.roll(disc, 3, axis=1)).save("shifted.png")
    np.save("unsure.npy", unsure)
    for roughness in (0, 3):
        told = run(f"infer disc.png --unary shifted.png --roughness {roughness} -o {roughness}").output
        found = np.asarray(Image.open(f"{roughness}/disc.labels.png")) > 0
        assert np.array_equal(found, segment(image, "shifted.png", roughness=roughness).labels > 0)
        assert (np.mean(found == disc) > 0.99) == bool(roughness)
    assert "--roughness" not in told
    assert (
        "--model sam2, or a higher --roughness"
        in run("infer disc.png --unary unsure.npy --model guided").output
    )
    assert (
        "roughness" in run("infer disc.png --unary shifted.png --roughness 2 --model pair", status=1).output
    )
