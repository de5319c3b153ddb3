"""A mask that is plainly its image's is read, and one that could belong in two ways names the cause."""

import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import nibabel
import nrrd
import numpy as np
import pytest
import rasterio
import rasterio.vrt
from PIL import Image

import lsm_seg
from lsm_seg.data.interpret.orientation import upright
from tests.scenes import discs, iou, read_sample, refused, run

IMAGE, TRUTH, ROUGH = discs(2)
LABELS = np.uint8(7 * ROUGH[0] + 15 * ROUGH[1])
AFFINE = nibabel.affines.from_matvec([[0, -1.5, 0], [1, 0, 0], [0, 0, 2]], (10, -20, 5))
ORGANS = np.zeros((12, 14, 10), np.uint8)
ORGANS[2:7, 3:9, 2:6], ORGANS[7:11, 8:12, 4:9] = 1, 2
SCAN = np.int16(100.0 * ORGANS + np.random.default_rng(0).normal(0, 3, ORGANS.shape))
ORGANS[4, 5, 3] = 0  # The scan does not show it, so a model fills it.
GRID = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 41e5)}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("p.png")
    nibabel.save(nibabel.Nifti1Image(SCAN, AFFINE), "ct.nii")
    Path("d.json").write_text('{"version": 1, "decisions": []}')


def labels_of(image, mask):
    scores = read_sample(image, mask).scores
    return np.array(scores.classes.values)[scores.best_labels()]


@pytest.mark.parametrize("size", [(95, 48), (97, 49), (96, 47)])
def test_a_mask_one_pixel_off(size):
    Image.fromarray(LABELS).resize(size, Image.Resampling.NEAREST).save("m.png")
    assert read_sample("p.png", "m.png").scores.kind == "labels"
    assert (labels_of("p.png", "m.png") == LABELS).mean() > 0.98


@pytest.mark.parametrize("cropped", [False, True])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_scans_voxels_in_any_order(order, cropped):
    mask = nibabel.Nifti1Image(ORGANS, AFFINE)
    flips = np.random.default_rng(order).choice([-1, 1], 3)
    nibabel.save((mask.slicer[2:11, 1:, :9] if cropped else mask).as_reoriented(np.c_[order, flips]), "m.nii")
    np.testing.assert_array_equal(labels_of("ct.nii", "m.nii"), ORGANS)


def test_a_reordered_mask_comes_back_in_its_order_with_its_table():
    mask = nibabel.Nifti1Image(ORGANS * (np.arange(10) != 3), AFFINE, dtype=np.uint8).as_reoriented(
        [[1, -1], [0, 1], [2, -1]]
    )
    mask.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, b"<Label>liver</Label>"))
    nibabel.save(mask, "m.nii.gz")
    run("infer ct.nii --unary m.nii.gz --model pair --gamma 5 --theta 0 --outputs labels")
    run("apply d.json")
    labels, back = nibabel.load("out/ct.labels.nii.gz"), nibabel.load("reviewed/m.nii.gz")
    assert labels.header.extensions == back.header.extensions == mask.header.extensions
    assert np.array_equal(back.affine, mask.affine) and not np.array_equal(back.dataobj, mask.dataobj)
    np.testing.assert_array_equal(*(nibabel.as_closest_canonical(each).dataobj for each in (labels, back)))


def test_a_mask_that_is_shifted_or_has_the_scans_qform():
    shifted = nibabel.affines.from_matvec(np.eye(3), (3, 0, 0)) @ AFFINE
    nibabel.save(nibabel.Nifti1Image(ORGANS, shifted), "m.nii")
    with refused("another grid"):
        labels_of("ct.nii", "m.nii")
    scan = nibabel.Nifti1Image(SCAN, AFFINE)
    scan.set_qform(shifted, 1)
    scan.set_sform(AFFINE, 2)
    nibabel.save(scan, "ct.nii")
    np.testing.assert_array_equal(labels_of("ct.nii", "m.nii"), ORGANS)


@pytest.mark.parametrize("layered", [False, True])
@pytest.mark.parametrize("image", ["ct.nii", "ct.nrrd"])
def test_slicers_segmentation(image, layered):
    lps = AFFINE[:3] * [[-1], [-1], [1]]
    grid = {"space": "left-posterior-superior", "space directions": lps[:, :3].T, "space origin": lps[:, 3]}
    nrrd.write("ct.nrrd", SCAN, grid)
    fields, mask = dict(grid), ORGANS
    for n, name in enumerate(["liver", "spleen"]):
        own = {
            "ID": name,
            "Name": name,
            "Layer": n * layered,
            "LabelValue": 1 if layered else n + 1,
            "Extent": "2 6 3 8 2 5",
        }
        fields |= {f"Segment{n}_{key}": str(value) for key, value in own.items()}
    if layered:
        fields |= {
            "kinds": ["list", *["domain"] * 3],
            "space directions": np.vstack([[np.nan] * 3, lps[:, :3].T]),
        }
        mask = np.uint8([ORGANS == 1, ORGANS == 2])
    nrrd.write("m.seg.nrrd", mask, fields)
    run(f"infer {image} --unary m.seg.nrrd --model unary --outputs labels")
    found, told = nrrd.read("out/ct.labels.nrrd")
    np.testing.assert_array_equal(found, ORGANS)
    assert (told["Segment1_Name"], told["Segment1_LabelValue"], told["Segment1_Layer"]) == (
        "spleen",
        "2",
        "0",
    )
    assert np.allclose(told["space directions"], grid["space directions"]) and np.allclose(
        told["space origin"], lps[:, 3]
    )
    assert np.allclose(nibabel.load("out/ct.labels.nii.gz").affine, AFFINE)
    np.save("flat.npy", np.zeros_like(SCAN))
    run("infer flat.npy --unary m.seg.nrrd --spacing 1,1,1 --model pair --gamma 0.5 --outputs labels -o flat")
    run("apply d.json --results flat")
    found, told = nrrd.read("reviewed/m.seg.nrrd")
    assert found.shape == mask.shape and told["Segment1_Name"] == "spleen" and (found != mask).any()
    expected = np.load("flat/flat.instances.npy") if layered else nrrd.read("flat/flat.labels.nrrd")[0]
    np.testing.assert_array_equal(found, expected)


def test_a_folder_of_organs_but_not_of_other_cases():
    Path("organs").mkdir()
    for name, value in {"brain": 9, "liver": 1, "spleen": 2}.items():
        nibabel.save(
            nibabel.Nifti1Image(np.uint8(np.roll(ORGANS, 1, 1) == value), AFFINE), f"organs/{name}.nii.gz"
        )
    run("infer ct.nii --unary organs")
    labels = np.asarray(nibabel.load("out/ct.labels.nii.gz").dataobj)
    assert iou(labels == 2, ORGANS == 1) > 0.7 and iou(labels == 3, ORGANS == 2) > 0.55
    assert [each["category"] for each in json.loads(Path("out/ct.json").read_bytes())["review"]] == [
        "brain",
        "liver",
        "spleen",
    ]
    run("apply d.json")
    np.testing.assert_array_equal(nibabel.load("reviewed/organs/liver.nii.gz").dataobj, labels == 2)
    Path("t.txt").write_text("4: spleen\n9: liver\n5: brain\n6: lung")
    run("infer ct.nii --unary organs --classes t.txt -o named")
    np.testing.assert_array_equal(
        nibabel.load("named/ct.labels.nii.gz").dataobj, np.array([0, 5, 9, 4])[labels]
    )
    Path("cases").mkdir()
    for number in (1, 2):
        shutil.copy("organs/liver.nii.gz", f"cases/segmentation-{number}.nii.gz")
    assert "no file for ct.nii" in run("infer ct.nii --unary cases", status=1).stderr
    Path("liver.nii").touch()
    assert "no file for ct.nii" in run("infer ct.nii --unary organs", status=1).stderr


@pytest.mark.parametrize("shape", [(0, 48, 96), (0, 1, 48, 96), (0,)])
def test_no_detections(shape):
    np.save("m.npy", np.zeros(shape, np.float32))
    run("infer p.png --unary m.npy --unary-kind instances")
    assert not np.array(Image.open("out/p.labels.png")).any()


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_that_ignores_the_exif_tag_is_refused(orientation):
    stored, mask = (
        np.pad(each[:, :60], [(0, 12), (0, 0), (0, 0)][: each.ndim], "edge") for each in (IMAGE, ROUGH[0])
    )
    stored, mask = np.roll(stored, -11, 1), np.roll(mask, -11, 1)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save("t.png", exif=exif)
    with refused('EXIF.*layout="hwc"'):
        lsm_seg.segment("t.png", mask, model="unary")
    lsm_seg.segment("t.png", mask, model="unary", layout="hwc")
    np.testing.assert_array_equal(
        lsm_seg.segment("t.png", own := upright(mask, orientation), model="unary").labels, own
    )


def saved_upside_down(shown):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(shown[::-1, ::-1]).save("t.png", exif=exif)


def test_busy_texture_is_no_evidence_for_a_stored_mask():
    rows, columns = np.indices((120, 160))
    faint = np.hypot(rows - 40, columns - 40) < 25
    texture = np.random.default_rng(0).integers(-90, 90, (30, 40)).repeat(4, 0).repeat(4, 1)
    saved_upside_down(np.uint8(np.where(columns < 80, 120 + 12 * faint, 120 + texture)))
    lsm_seg.segment("t.png", faint, model="unary")
    with refused("EXIF"):
        lsm_seg.segment("t.png", faint[::-1, ::-1], model="unary")


def test_scribbles_give_no_evidence_and_a_symmetric_mask_needs_none():
    saved_upside_down(IMAGE)
    marks = np.full(IMAGE.shape[:2], 255, np.uint8)
    marks[2:4, 5:60], marks[20:22, 25:40] = 0, 1
    for each in (marks, marks[::-1, ::-1]):
        with refused("EXIF"):
            lsm_seg.segment("t.png", each, unknown=255, model="unary")
    lsm_seg.segment("t.png", np.pad(np.ones((28, 76), bool), 10), model="unary")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_labels_that_were_divided_by_255(dtype):
    divided = (LABELS[None] / 255).astype(dtype)
    np.testing.assert_array_equal(lsm_seg.segment(IMAGE, divided, model="unary").labels, LABELS)
    np.testing.assert_array_equal(lsm_seg.segment(IMAGE, divided.repeat(3, 0), model="unary").labels, LABELS)
    assert lsm_seg.segment_instances(IMAGE, divided, model="unary").ids == (7, 15)
    soft = cv2.GaussianBlur(np.uint8(255 * ROUGH[0]), (0, 0), 1) / 255
    assert len(lsm_seg.segment(IMAGE, soft.astype(dtype), model="unary").classes) == 2


def test_255_around_solid_objects_is_asked_about():
    mask = np.where(LABELS, LABELS // 8, 255).astype(np.uint8)
    with refused("around solid objects"):
        lsm_seg.segment(IMAGE, mask)
    labels = lsm_seg.segment(IMAGE, mask, kind="labels").labels
    assert iou(labels == 0, TRUTH[0]) > 0.85 and iou(labels == 255, ~TRUTH.any(axis=0)) > 0.95


@pytest.mark.parametrize(
    ("names", "passes"),
    [
        ("p_mask p_mask_1", False),
        ("p p-2", False),
        ("p_cat_mask p_dog_mask q_cat_mask", False),
        ("p_labelIds p_color q_labelIds q_color", True),
        ("p p_overlay", True),
        ("p p_1", True),
    ],
)
def test_no_mask_of_an_image_is_passed_over_in_silence(names, passes):
    for folder, stems, content in (
        ("images", "p q p_1" if "p p_1" in names else "p q", IMAGE),
        ("masks", names, LABELS),
    ):
        Path(folder).mkdir()
        for name in stems.split():
            Image.fromarray(content).save(f"{folder}/{name}.png")
    images = "images" if "q_" in names else "images/p.png"
    told = run(f"infer {images} --unary masks --model unary --threads 1", status=int(not passes)).stderr
    assert passes or all(f"{name}.png" in told for name in names.split()[:2])


def test_a_table_without_the_background_or_with_one_name():
    Image.fromarray(LABELS).save("m.png")
    Path("t.txt").write_text("7 apple 1 2 3 255\n15 lemon 4 5 6 255\n")
    assert [each.name for each in lsm_seg.segment(IMAGE, "m.png", classes="t.txt").classes] == [
        "background",
        "apple",
        "lemon",
    ]
    assert lsm_seg.segment(IMAGE, ROUGH[0], classes=["apple"]).classes[1].name == "apple"


def write_map(name, bands, **options):
    with rasterio.open(name, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **GRID | options) as file:
        file.write(bands)


@pytest.mark.parametrize("south_up", [False, True])
@pytest.mark.parametrize("margins", [(0, 0, 0, 0), (0, -1, 0, 0), (-1, 0, 1, 1), (1, 1, 0, -1), (1, 0, 1, 0)])
def test_a_maps_mask_is_placed_by_its_transform(margins, south_up):
    top, bottom, left, right = margins
    mask = np.pad(LABELS, 1)[1 - top : 49 + bottom, 1 - left : 97 + right]
    place = rasterio.Affine(0.5, 0, 5e5 - left / 2, 0, -0.5, 41e5 + top / 2)
    if south_up:
        mask, place = mask[::-1], rasterio.Affine(0.5, 0, place.c, 0, 0.5, place.f - len(mask) / 2)
    write_map("g.tif", IMAGE.transpose(2, 0, 1))
    write_map("m.tif", mask[None], transform=place)
    np.testing.assert_array_equal(labels_of("g.tif", "m.tif"), LABELS)
    run("infer g.tif --unary m.tif --outputs labels")
    run("apply d.json")
    with rasterio.open("out/g.labels.tif") as labels, rasterio.open("reviewed/m.tif") as back:
        with rasterio.vrt.WarpedVRT(back, transform=GRID["transform"], width=96, height=48) as warped:
            np.testing.assert_array_equal(warped.read(), labels.read())
        assert min(margins) < 0 or back.transform == place


@pytest.mark.parametrize("limit", ["", "--max-memory 0.3005"])
@pytest.mark.parametrize(
    ("gap", "options"), [(np.nan, {"compress": "LERC"}), (-3e38, {"sparse_ok": True, "blockysize": 8})]
)
def test_a_map_keeps_its_projection_and_gaps_in_any_codec(gap, options, limit):
    system = "+proj=ob_tran +o_proj=longlat +o_lat_p=30 +lon_0=10 +datum=WGS84"
    write_map("g.tif", IMAGE.transpose(2, 0, 1), crs=system, compress="JPEG", interleave="band")
    scores = np.float32([0.1 + 0.8 * ROUGH[0]])
    scores[:, :8] = gap
    write_map("s.tif", scores, crs=system, nodata=float(np.float32(gap)), **options)
    run(f"infer g.tif --unary s.tif --model unary {limit}")
    with rasterio.open("g.tif") as given, rasterio.open("out/g.labels.tif") as written:
        assert written.crs == given.crs and (written.read(1)[:8] == written.nodata).all()
        np.testing.assert_array_equal(written.read(1)[8:], ROUGH[0, 8:])


@pytest.mark.parametrize("length", [230, 2000])
def test_a_tiled_tiff_that_is_cut_short_gives_one_line(length):
    write_map("g.tif", IMAGE.transpose(2, 0, 1), tiled=True, blockxsize=16, blockysize=16, compress="deflate")
    Path("g.tif").write_bytes(Path("g.tif").read_bytes()[:length])
    done = subprocess.run(
        [sys.executable, "-m", "lsm_seg", "infer", "g.tif", "--unary", "p.png"],
        capture_output=True,
        text=True,
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "cut short" in line


def test_slicers_segments_on_a_picture_keep_their_names_and_values():
    Image.fromarray(IMAGE[:, :48]).save("p.png")
    fields = {
        "Segment0_ID": "a",
        "Segment0_Name": "NAME",
        "Segment0_LabelValue": "255",
        "Segment0_Layer": "0",
    }
    nrrd.write("m.seg.nrrd", np.uint8(255 * ROUGH[0, :, :48]).T[..., None], fields)
    Path("m.seg.nrrd").write_bytes(Path("m.seg.nrrd").read_bytes().replace(b"NAME", "Läsion".encode()))
    assert "Läsion" in run("infer p.png --unary m.seg.nrrd").stdout
    run("apply d.json")
    assert "Name:=Läsion".encode() in Path("reviewed/m.seg.nrrd").read_bytes()
    np.testing.assert_array_equal(
        nrrd.read("reviewed/m.seg.nrrd")[0][..., 0].T, Image.open("out/p.labels.png")
    )
    assert iou(np.array(Image.open("out/p.labels.png")) == 255, TRUTH[0, :, :48]) > 0.9


def test_fractions_that_ignore_a_quarter_turn_are_refused():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(IMAGE).save("t.png", exif=exif)
    lsm_seg.segment(IMAGE, ROUGH[0]).save("t.txt")
    assert "EXIF" in run("infer t.png --unary t.txt", status=1).stderr
