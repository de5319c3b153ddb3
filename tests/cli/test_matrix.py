"""Every kind of input, whole and in tiles, with every option and in every format: it acts, or is refused."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from pycocotools import mask as coding
from rasterio.features import rasterize
from scipy.ndimage import gaussian_filter

from tests.scenes import iou, marginals_in, run

HEIGHT, WIDTH = SHAPE = 144, 192
ROWS, COLUMNS = np.indices(SHAPE)
TRUTH = np.hypot((ROWS - 70) / 42, (COLUMNS - 90) / 55) < 1
ROUGH = np.roll(TRUTH, (2, -3), (0, 1))
IMAGE = np.where(TRUTH[..., None], (210, 70, 50), (70, 110, 80))
IMAGE = np.uint8(IMAGE + np.random.default_rng(0).integers(-9, 10, IMAGE.shape))
TRANSFORM = rasterio.Affine(0.5, 0, 500000, 0, -0.5, 4100000)
TILED = "--max-memory 0.3035"
INFER = "infer p.png --unary"
COMMANDS = {
    "scores": f"{INFER} scores.npy",
    "mask": f"{INFER} mask.png",
    "scribbles": f"{INFER} strokes.png --unknown 255",
    "ids": f"{INFER} mask.png --unary-kind instances",
    "stack": f"{INFER} stack.npy --unary-kind instances",
    "multilabel": f"{INFER} stack.npy --unary-kind multilabel",
    "coco": f"{INFER} coco.json --outputs labels,marginals,entropy,panel",
    "box": f"{INFER} box.txt --outputs labels,marginals,entropy,panel",
    "cut": "cut p.png --box 33,26,147,114",
}
DENSE, ANNOTATIONS = {"scores", "mask", "scribbles"}, {"coco", "box"}
INSTANCES = {"ids", "stack", "multilabel", *ANNOTATIONS}
# Each option, the kinds of input that take it, and how its effect shows in the record and the marginals.
OPTIONS = {
    "--tol 1e-9 --max-iter 1 --model pair": (
        set(COMMANDS),
        lambda record, _: record["converged"] is False and record["iterations"] == 1 and record["warning"],
    ),
    "--solver frank-wolfe --max-iter 3": (set(COMMANDS), lambda record, _: record["solver"] == "frank-wolfe"),
    "--model guided": (set(COMMANDS), lambda record, _: "network" not in str(record["chosen"])),
    "--model unary --epsilon 0": (
        DENSE | INSTANCES,
        lambda _, marginals: np.isin(marginals, (0, 1)).mean() > 0.5,
    ),
    "--exclusive": (INSTANCES - {"multilabel"}, lambda record, _: record["settings"]["exclusive"]),
    "--min-confidence 1": (DENSE, lambda record, _: record["classes"][-1]["pixels"] > 0),
    "--present 0": (DENSE, lambda record, _: record["classes"][0]["pixels"] == HEIGHT * WIDTH),
    "--rle": ({"coco"}, lambda record, _: "counts" in record["revised"]),
    "--to geojson": (DENSE | INSTANCES, lambda *_: iou(drawn(), found()) > 0.97),
    "--simplify 9": ({"box", "coco"}, lambda record, _: record["settings"]["simplify"] == 9),
    "--unary-key a": (set(), None),
    "--alpha 0.5": (set(), None),
    "--model pair --beta 2": (set(), None),
    "--model bp --solver soft-move": (set(), None),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("p.png")
    Image.fromarray(np.uint8(ROUGH)).save("mask.png")
    inside = gaussian_filter(ROUGH * 0.96 + 0.02, 2)
    np.save("scores.npy", np.float32([1 - inside, inside]))
    np.save("stack.npy", ROUGH[None])
    strokes = np.full(SHAPE, 255, np.uint8)
    strokes[69:72, 60:120], strokes[5:8, 5:-5], strokes[-8:-5, 5:-5] = 1, 0, 0
    Image.fromarray(strokes).save("strokes.png")
    Path("box.txt").write_text(f"0 {90 / WIDTH} {70 / HEIGHT} {114 / WIDTH} {88 / HEIGHT}\n")
    Path("coco.json").write_text(json.dumps(coco(ROUGH)))


def coco(mask, name="p.png"):
    counts = coding.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    entry = {"id": 1, "image_id": 1, "segmentation": {"size": SHAPE, "counts": counts}}
    return {"images": [{"id": 1, "file_name": name}], "annotations": [entry]}


def drawn():
    features = json.loads(Path("out/p.refined.geojson").read_bytes())["features"]
    return rasterize([each["geometry"] for each in features], SHAPE) > 0


def record(folder="out"):
    return json.loads(Path(folder, "p.json").read_bytes())


def found(folder="out"):
    path = min(Path(folder).glob("p.labels.[pn]*"))
    return (np.load(path)[..., 0] if path.suffix == ".npy" else np.asarray(Image.open(path))) > 0


@pytest.mark.parametrize("kind", COMMANDS)
def test_tiles_give_what_the_whole_gives(kind):
    run(f"{COMMANDS[kind]} -o whole")
    run(f"{COMMANDS[kind]} {TILED} -o tiled")
    whole, tiled = record("whole"), record("tiled")
    assert iou(found("whole"), TRUTH) > 0.95 and iou(found("tiled"), found("whole")) > 0.97
    assert whole["upper_bound"] is not None and tiled["upper_bound"] is None
    for each in (whole, tiled):
        assert each["converged"] and each["gap"] <= 1e-3 * each["variables"] and "network" in each["chosen"]
    assert set(whole["files"]) <= set(tiled["files"]) and not list(Path("tiled").glob(".lsm-seg*"))
    assert marginals_in("tiled/p").shape == marginals_in("whole/p").shape


@pytest.mark.parametrize("size", ["", TILED])
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("kind", COMMANDS)
def test_an_option_acts_or_is_refused_by_name(kind, option, size):
    takers, acts = OPTIONS[option]
    if kind in takers:
        wanted = "--outputs labels,marginals" * option.startswith("--to ")
        run(f"{COMMANDS[kind]} {option} {size} {wanted} --threads 1")
        assert acts(record(), marginals_in("out/p"))
        return
    name = [word for word in option.split() if word.startswith("--")][-1]
    unknown_to_cut = kind == "cut" and name != "--solver"
    assert name in run(f"{COMMANDS[kind]} {option} {size}", status=2 if unknown_to_cut else 1).stderr
    assert not list(Path().glob("out/p.*"))


@pytest.mark.parametrize("size", ["", TILED])
@pytest.mark.parametrize("kind", sorted(set(COMMANDS) - {"multilabel"}))
def test_a_map_keeps_its_georeference(kind, size):
    profile = {"height": HEIGHT, "width": WIDTH, "count": 3, "dtype": "uint8", "crs": "EPSG:32632"}
    with rasterio.open("p.tif", "w", transform=TRANSFORM, **profile) as file:
        file.write(np.moveaxis(IMAGE, -1, 0))
    Path("coco.json").write_text(json.dumps(coco(ROUGH, "p.tif")))
    run(f"{COMMANDS[kind].replace('p.png', 'p.tif')} {size} --threads 1")
    with rasterio.open("out/p.labels.tif") as file:
        assert (file.transform, file.crs.to_epsg()) == (TRANSFORM, 32632) and iou(
            file.read(1) > 0, TRUTH
        ) > 0.95


@pytest.mark.parametrize("size", ["", "--max-memory 0.31"])
@pytest.mark.parametrize("kind", ["labels", "instances"])
def test_a_scan_keeps_its_affine(kind, size):
    affine = np.diag([1.0, 1, 2, 1])
    for name, plane in {"p": IMAGE[..., 0], "m": np.uint8(ROUGH)}.items():
        nibabel.save(nibabel.Nifti1Image(np.stack([plane] * 5, axis=-1), affine), f"{name}.nii")
    run(f"infer p.nii --unary m.nii --unary-kind {kind} {size} --threads 1")
    labels = nibabel.load("out/p.labels.nii.gz")
    assert np.allclose(labels.affine, affine) and iou(labels.get_fdata()[..., 2] > 0, TRUTH) >= iou(
        ROUGH, TRUTH
    )


def test_tiled_images_and_instances_are_in_the_review():
    for folder, source in {"images": "p.png", "masks": "mask.png"}.items():
        Path(folder).mkdir()
        for name in "ab":
            tifffile.imwrite(f"{folder}/{name}.tif", np.asarray(Image.open(source)))
    for kind in ("labels", "instances"):
        run(f"infer images --unary masks --unary-kind {kind} {TILED} --threads 1 -o {kind}")
        assert len(Path(kind, "review.csv").read_text().splitlines()) == 3
        assert Path(kind, "review.html").read_text(encoding="utf-8").count('"photo": ') >= 2


@pytest.fixture
def labelled():
    for folder, pixels in {"images": IMAGE, "rough": np.uint8(ROUGH), "truth": np.uint8(TRUTH)}.items():
        Path(folder).mkdir()
        for name in ("p", "q"):
            Image.fromarray(pixels).save(f"{folder}/{name}.png")
    return "--images images --truth truth --unary rough --unary-kind instances --threads 1"


def test_instances_are_scored_in_trimaps(labelled):
    run(f"evaluate {labelled} --model unary,auto --trimap 3 -o out")
    text = Path("out/metrics.json").read_text()
    models = json.loads(text)["models"]
    padded = np.pad(TRUTH, 1, "edge")
    boundary = np.any(
        [
            padded[1 + y : HEIGHT + 1 + y, 1 + x : WIDTH + 1 + x] != TRUTH
            for y, x in ((0, 1), (1, 0), (0, -1), (-1, 0))
        ],
        axis=0,
    )
    band = np.any([np.roll(boundary, (y, x), (0, 1)) for y in range(-3, 4) for x in range(-3, 4)], axis=0)
    assert models["unary"]["3"]["accuracy"] == pytest.approx((ROUGH == TRUTH)[band].mean())
    assert models["unary"]["all"]["iou"] == pytest.approx(iou(ROUGH, TRUTH))
    assert models["auto"]["3"]["accuracy"] > models["unary"]["3"]["accuracy"]
    assert not any(
        str(Path.cwd()) in path.read_text(encoding="utf-8") for path in Path("out").glob("*.[jch]*")
    )


def test_instances_are_tuned(labelled):
    run(f"tune {labelled} --model pair --objective iou --trials 2 --holdout 0 -o out")
    [check] = json.loads(Path("out/tuning.json").read_text())["checks"]
    assert check["scores"] == pytest.approx(iou(ROUGH, TRUTH)) and check["tuned"] >= check["scores"]


@pytest.mark.parametrize(
    "command",
    [
        "evaluate {}",
        "tune {}",
        "cv {} --folds 2",
        "cut p.png --box 3,3,90,90",
        f"{INFER} box.txt",
        "superpixels p.png",
    ],
)
def test_every_command_refuses_what_memory_cannot_hold(labelled, command):
    assert "--max-memory" in run(f"{command.format(labelled)} --max-memory 0.3", status=1).stderr


def test_a_cut_takes_one_box_and_outlives_infer():
    assert "takes one" in run(f"{COMMANDS['cut']} --box 1,1,9,9", status=2).stderr
    run(COMMANDS["cut"])
    cutout = Path("out/p.cutout.png").read_bytes()
    run(COMMANDS["mask"])
    assert Path("out/p.cutout.png").read_bytes() == cutout
    run(COMMANDS["cut"])
