"""`apply` gives a mask back in its own kind of file, as the format's own library reads it."""

import csv
import json
import shutil
from pathlib import Path

import cv2
import nibabel
import numpy as np
import pytest
import rasterio
import scipy.io
import tifffile
from PIL import Image, PngImagePlugin

import lsm_seg
from lsm_seg.models.loading import load_model
from lsm_seg.runner.records import read_record, record_bytes
from tests.scenes import discs, iou, run

IMAGE, TRUTH, ROUGH = discs(2)
LABELS = np.uint8(ROUGH[0] + 2 * ROUGH[1])
ONE = ROUGH.any(axis=0)
VOIDED = np.where(np.indices(ONE.shape).sum(axis=0) < 12, np.uint8(255), LABELS)
COLOURS = np.array([(0, 0, 0), (200, 0, 0), (0, 90, 200)], np.uint8)
GRID = {"crs": "EPSG:32632", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 41e5)}


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("p.png")
    Path("d.json").write_text('{"version": 1, "decisions": []}')


def applied(source, options="", image="p.png"):
    run(f"infer {image} --unary {source} --outputs labels --threads 1 {options}")
    assert "Warning" not in run("apply d.json").stderr
    return Path("reviewed", source)


def palette(path, **settings):
    picture, texts = Image.fromarray(VOIDED if not settings else LABELS), PngImagePlugin.PngInfo()
    picture.putpalette([*COLOURS.ravel(), *[9] * (0 if settings else 759)])
    texts.add_text("Author", "the team")
    picture.save(path, pnginfo=texts, optimize=False, **settings)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(LABELS)).save(path, exif=exif)


def geotiff(path):
    with rasterio.open(
        path, "w", "GTiff", 96, 48, 1, dtype="int16", nodata=-9, compress="lzw", **GRID
    ) as file:
        file.write(np.where(VOIDED == 255, -9, np.int16(LABELS) * 70), 1)
        file.update_tags(sensor="none")


def picture_of(values):
    return lambda path: Image.fromarray(values).save(path, lossless=True)


def read_picture(path):
    picture = Image.open(path)
    values = np.rot90(picture, -1) if picture.getexif().get(0x0112) == 6 else np.array(picture)
    header = path.read_bytes()[16:26] if path.suffix == ".png" else None
    return values, (header, picture.format, picture.mode, picture.getpalette(), picture.info)


def read_tiff(path):
    with tifffile.TiffFile(path) as file:
        tags = {tag.name: str(tag.value) for tag in file.pages[0].tags if not tag.name.startswith("Strip")}
        return file.asarray(), {name: value for name, value in tags.items() if name != "RowsPerStrip"}


def read_arrays(path):
    arrays = dict(np.load(path)) if path.suffix == ".npz" else scipy.io.loadmat(path, mat_dtype=True)
    return arrays["mask"], arrays["note"].tolist()


KINDS = {
    "grey.png": (picture_of(VOIDED), read_picture),
    "white.png": (picture_of(np.uint8(255 * ONE)), read_picture),
    "bits.png": (picture_of(ONE), read_picture),
    "deep.png": (picture_of(np.uint16(LABELS) * 700), read_picture),
    "colours.png": (picture_of(COLOURS[LABELS]), read_picture),
    "overlay.png": (picture_of(np.dstack([COLOURS[LABELS], np.uint8(140 * ONE)])), read_picture),
    "deep-colours.png": (
        lambda path: cv2.imwrite(path, np.uint16(257) * COLOURS[LABELS]),
        lambda path: (cv2.imread(path, cv2.IMREAD_UNCHANGED), None),
    ),
    "soft.png": (picture_of(cv2.GaussianBlur(np.uint8(255 * ONE), (0, 0), 1.5)), read_picture),
    "palette.png": (palette, read_picture),
    "packed.png": (lambda path: palette(path, transparency=0), read_picture),
    "turned.png": (turned, read_picture),
    "palette.gif": (palette, read_picture),
    "grey.bmp": (picture_of(VOIDED), read_picture),
    "colours.webp": (picture_of(COLOURS[LABELS]), read_picture),
    "imagej.tif": (
        lambda path: tifffile.imwrite(path, np.uint16(VOIDED), imagej=True, resolution=(4, 4)),
        read_tiff,
    ),
    "planes.tiff": (lambda path: tifffile.imwrite(path, COLOURS[LABELS], compression="lzw"), read_tiff),
    "map.tif": (geotiff, read_tiff),
    "floats.npy": (
        lambda path: np.save(path, np.float32(VOIDED)[None]),
        lambda path: (np.load(path)[0], None),
    ),
    "one-hot.npy": (
        lambda path: np.save(path, np.eye(3, dtype=bool)[LABELS]),
        lambda path: (np.load(path), None),
    ),
    "sigmoid.npy": (
        lambda path: np.save(path, np.float16(0.1 + 0.8 * ONE)),
        lambda path: (np.load(path), None),
    ),
    "both.npz": (lambda path: np.savez(path, mask=np.int64(LABELS), note=[3, 4]), read_arrays),
    "both.mat": (lambda path: scipy.io.savemat(path, {"mask": LABELS, "note": [3, 4]}), read_arrays),
}


@pytest.mark.parametrize("name", KINDS)
def test_only_the_accepted_pixels_change(name):
    write, read = KINDS[name]
    write(Path(name))
    (before, form), (after, new_form) = read(Path(name)), read(applied(name))
    assert (after.shape, after.dtype, new_form) == (before.shape, before.dtype, form)
    classes = json.loads(Path("out/p.json").read_bytes())["classes"]
    refined = np.array(Image.open("out/p.labels.png")) != classes[0]["value"]
    changed = np.atleast_3d(before != after).any(axis=-1)
    np.testing.assert_array_equal(changed, (refined != ONE) & (VOIDED != 255))
    assert changed.sum() > 50
    # Read again, it is the result.
    run(f"infer p.png --unary reviewed/{name} --model unary --outputs labels -o again")
    known = VOIDED != 255
    assert (np.array(Image.open("again/p.labels.png")) == np.array(Image.open("out/p.labels.png")))[
        known
    ].all()


def test_a_scan_keeps_every_byte_but_the_voxels():
    scan = np.repeat(np.int16(IMAGE[None, ..., 0]), 4, axis=0)
    nibabel.save(nibabel.Nifti1Image(scan, np.diag([2.0, 1, 1, 1])), "ct.nii")
    mask = nibabel.Nifti1Image(np.repeat(np.float32(5 * ROUGH[:1]), 4, axis=0), np.diag([2.0, 1, 1, 1]))
    mask.header["descrip"] = b"liver"
    nibabel.save(mask, "m.nii")
    path = applied("m.nii", image="ct.nii")
    assert path.read_bytes()[:352] == Path("m.nii").read_bytes()[:352]
    np.testing.assert_array_equal(nibabel.load(path).dataobj, nibabel.load("out/ct.labels.nii.gz").dataobj)


def test_a_small_mask_comes_back_at_its_images_size():
    Image.fromarray(LABELS[::2, ::2]).save("m.png")
    found = Image.open(applied("m.png"))
    assert found.mode == "L"
    np.testing.assert_array_equal(found, Image.open("out/p.labels.png"))


def test_scribbles_are_filled_in():
    marks = np.full(ONE.shape, 255, np.uint8)
    marks[24, 18:30], marks[2] = 1, 0
    Image.fromarray(marks).save("m.png")
    found = np.array(Image.open(applied("m.png", "--unknown 255")))
    assert found.max() == 1 and iou(found[:, :48] == 1, TRUTH[0, :, :48]) > 0.8


def test_unsure_pixels_become_void():
    Image.fromarray(LABELS).save("m.png")
    found = Image.open(applied("m.png", "--min-confidence 0.9"))
    assert found.mode == "L" and 255 in np.array(found)
    np.testing.assert_array_equal(found, Image.open("out/p.labels.png"))


def test_a_map_of_ids_keeps_its_void():
    ids = np.uint16(ROUGH[0] * 300 + ROUGH[1] * 7)
    ids[20:28, 33:38] = 65535
    Image.fromarray(ids).save("m.png")
    found = np.array(Image.open(applied("m.png", "--unary-kind instances --unknown 65535")))
    np.testing.assert_array_equal(found, np.where(ids == 65535, ids, Image.open("out/p.labels.png")))


def test_a_folder_of_masks_comes_back_as_one():
    Path("given/p").mkdir(parents=True)
    for number, mask in enumerate(ROUGH):
        Image.fromarray(np.uint8(255 * mask)).save(f"given/p/{number}.png")
    Path("given/p/metadata.csv").write_text("id\n0\n1\n")
    applied("given")
    found = [np.array(Image.open(f"reviewed/p/{number}.png")) for number in range(2)]
    np.testing.assert_array_equal(found, 255 * np.load("out/p.instances.npy"))
    assert Path("reviewed/p/metadata.csv").read_text() == "id\n0\n1\n"


@pytest.fixture
def clips():
    for folder, content in (("images", IMAGE), ("masks", LABELS)):
        for clip in "xy":
            Path(folder, clip).mkdir(parents=True)
            Image.fromarray(content).save(f"{folder}/{clip}/0.png")


def listed():
    return sorted(path.relative_to("reviewed").as_posix() for path in Path("reviewed").rglob("*.png"))


@pytest.mark.parametrize(
    "parts", [["images"], ["images/x", "images/y"], ["images/y/0.png", "images", "images/x/0.png"]]
)
def test_subfolders_come_back_however_they_were_run(clips, parts):
    for part in parts:
        run(f"infer {part} --unary masks --to coco --threads 1")
    assert "2 undecided" in run("apply d.json").stdout and listed() == ["x/0.png", "y/0.png"]
    images = json.loads(Path("out/annotations.coco.json").read_bytes())["images"]
    assert [each["file_name"] for each in images] == ["x/0.png", "y/0.png"]


def test_results_that_moved_by_themselves_find_their_inputs(clips):
    run("infer images --unary masks --outputs labels --threads 1")
    Path("old/runs").mkdir(parents=True)
    shutil.move("out", "old/runs/first")
    run("apply d.json --results old/runs/first")
    assert listed() == ["x/0.png", "y/0.png"]


def test_masks_that_moved_are_missed_until_a_run_finds_them(clips):
    run("infer images --unary masks --outputs labels --threads 1")
    Path("masks").rename("rough")
    assert "2 of the inputs are left out" in run("apply d.json", status=1).stderr
    assert "Skipped 2" in run("infer images --unary rough --outputs labels").stdout
    run("apply d.json")
    assert listed() == ["x/0.png", "y/0.png"]


def test_a_stopped_run_is_accounted_for(clips, monkeypatch):
    from lsm_seg.runner.inference import Inference

    def stop_at_the_second(self, job, call=Inference.__call__):
        if job.files.subfolder.name == "y":
            raise KeyboardInterrupt
        return call(self, job)

    monkeypatch.setattr(Inference, "__call__", stop_at_the_second)
    run("infer images --unary masks --outputs labels --threads 1", status=1)
    told = run("apply d.json")
    assert "y/0.png was not refined" in told.stderr and "1 failed" in told.stdout
    assert Path("reviewed/y/0.png").read_bytes() == Path("masks/y/0.png").read_bytes()


def test_a_coco_file_comes_back_though_one_image_lacks_its_confidence():
    shutil.copy("p.png", "q.png")
    square = {"category_id": 1, "segmentation": [[16, 12, 40, 12, 40, 36, 16, 36]]}
    given = {
        "images": [{"id": name, "file_name": f"{name}.png"} for name in "pq"],
        "annotations": [square | {"id": at, "image_id": name} for at, name in enumerate("pq")],
    }
    Path("set.json").write_text(json.dumps(given))
    Path("sure").mkdir()
    np.save("sure/p.npy", np.full(ONE.shape, 0.7))
    run("infer p.png q.png --unary set.json --confidence sure --threads 1", status=1)
    assert "1 failed" in run("apply d.json").stdout
    refined, failed = json.loads(Path("reviewed/set.json").read_text())["annotations"]
    assert refined["segmentation"] != square["segmentation"] and failed == given["annotations"][1]


@pytest.mark.parametrize("option", ["--confidence", "--superpixels"])
def test_a_mask_comes_back_though_its_image_lacks_a_further_file(clips, option):
    Path("more/x").mkdir(parents=True)
    np.save("more/x/0.npy", np.ones(LABELS.shape, int if option == "--superpixels" else float))
    run(f"infer images --unary masks {option} more --model fast --threads 1", status=1)
    assert "1 failed" in run("apply d.json").stdout
    assert Path("reviewed/y/0.png").read_bytes() == Path("masks/y/0.png").read_bytes()


def test_a_unary_model_is_not_a_failed_images_input(clips):
    shutil.copy(next(Path(lsm_seg.__file__).parent.rglob("mobilenet*.npz")), "trained.npz")
    Path("images/y/0.png").write_bytes(b"")
    run("infer images --unary trained.npz --model unary --outputs labels --threads 1", status=1)
    assert "has nothing to give back" in run("apply d.json").stderr and listed() == ["x/0.png"]


def test_a_wrong_option_costs_no_result(clips):
    run("infer images --unary masks --to coco --threads 1")
    before = Path("out/annotations.coco.json").read_bytes()
    run("infer images --unary masks --unary-kind probability --layout chw --present 9 --threads 1", status=1)
    assert Path("out/annotations.coco.json").read_bytes() == before
    assert "0 failed" in run("apply d.json").stdout


def test_a_record_names_no_home_folder(clips, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("USERPROFILE", str(Path.cwd()))
    out = tmp_path_factory.mktemp("elsewhere")
    Path("images/y/0.png").write_bytes(b"")
    run(f"infer images --unary masks --to coco --threads 1 -o {out}", status=1)
    assert not any(Path.cwd().name.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())
    run(f"apply d.json --results {out}")
    assert listed() == ["x/0.png", "y/0.png"]


def test_a_record_names_the_weights_by_a_relative_path(tmp_path):
    settings = load_model("sam2").override({"backbone": tmp_path / "weights"}).settings()
    record = {"program": "lsm-seg", "settings": settings}
    (tmp_path / "a.json").write_bytes(stored := record_bytes(record, tmp_path))
    assert tmp_path.name.encode() not in stored
    assert read_record(tmp_path / "a.json") == record


def reject_all():
    with Path("out/review.csv").open(encoding="utf-8") as sheet:
        decisions = [
            {"id": row["id"], "name": row["image"], "decision": "reject"} for row in csv.DictReader(sheet)
        ]
    Path("d.json").write_text(json.dumps({"version": 1, "decisions": decisions}))
    return decisions


def test_decisions_follow_a_moved_image_and_are_never_dropped_for_a_renamed_one(clips):
    run("infer images --unary masks --outputs labels --threads 1")
    reject_all()
    for folder in ("images", "masks"):
        Path(folder, "y").rename(f"{folder}/z")
    run("infer images --unary masks --outputs labels --threads 1")
    assert "2 rejected, 0 undecided" in run("apply d.json").stdout
    for folder in ("images", "masks"):
        Path(folder, "z/0.png").rename(f"{folder}/z/1.png")
    run("infer images --unary masks --outputs labels --threads 1")
    assert "other results" in run("apply d.json", status=1).stderr


def test_a_set_is_not_emptied_when_its_masks_have_gone(clips):
    run("infer images --unary masks --outputs labels --threads 1")
    run("apply d.json")
    shutil.rmtree("masks")
    run("apply d.json", status=1)
    assert listed() == ["x/0.png", "y/0.png"]


def test_the_rest_of_a_set_follows_the_image_that_was_found_again(clips):
    run("infer images --unary masks --to coco --threads 1")
    Path("images").rename("photos")
    Path("masks").rename("rough")
    Path("photos/y/0.png").unlink()
    run("infer photos --unary rough --to coco --threads 1")
    assert len(json.loads(Path("out/annotations.coco.json").read_bytes())["images"]) == 1
    assert "0 failed" in run("apply d.json").stdout


def test_parts_with_their_own_folders_of_masks_stay_apart(clips):
    for folder in ("images", "masks"):
        Path(folder, "y/0.png").rename(f"{folder}/y/1.png")
    for part in "xy":
        run(f"infer images/{part} --unary masks/{part} --outputs labels")
    run("apply d.json")
    assert listed() == ["x/0.png", "y/1.png"]


def test_a_mask_of_background_and_void_stops_nothing(clips):
    Image.fromarray(VOIDED).save("masks/x/0.png")
    Image.fromarray(np.uint8(255 * (VOIDED == 255))).save("masks/y/0.png")
    run("infer images --unary masks --unknown 255 --outputs labels --threads 1")
    run("apply d.json")
    assert Path("reviewed/y/0.png").read_bytes() == Path("masks/y/0.png").read_bytes()


def test_a_pixel_changes_hands_only_if_both_instances_are_accepted():
    Image.fromarray(np.uint8(np.arange(96) >= 48)[None].repeat(48, 0) * np.uint8(200)).save("p.png")
    Image.fromarray(np.uint8(1 + (np.arange(96) >= 51))[None].repeat(48, 0)).save("m.png")
    run("infer p.png --unary m.png --unary-kind instances --exclusive")
    assert (np.array(Image.open("out/p.labels.png")) != np.array(Image.open("m.png"))).any()
    for decision in reject_all():
        Path("d.json").write_text(json.dumps({"version": 1, "decisions": [decision]}))
        run("apply d.json")
        np.testing.assert_array_equal(Image.open("reviewed/m.png"), Image.open("m.png"))
