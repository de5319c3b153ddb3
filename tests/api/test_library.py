"""Python has what the commands have, and leaves its caller's settings alone."""

import io
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import lsm_seg
from tests.cli.test_matrix import coco
from tests.properties.inputs import boxes_of, logits_of, question, scene
from tests.scenes import iou, refused, run

IMAGE, TRUTH, ROUGH = scene(0)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("photos", "masks", "truth"):
        Path(folder).mkdir()
    for seed, name in enumerate("pq"):
        for folder, array in zip(("photos", "truth", "masks"), scene(seed), strict=True):
            Image.fromarray(array).save(f"{folder}/{name}.png")


def test_a_folder_is_paired_by_name_and_an_array_has_none():
    results = lsm_seg.segment_batch("photos", "masks")
    np.testing.assert_array_equal(results[0].labels, lsm_seg.segment(IMAGE, ROUGH).labels)
    np.testing.assert_array_equal(results[1].labels, lsm_seg.segment("photos/q.png", Path("masks")).labels)
    with refused("give the image's path"):
        lsm_seg.segment(IMAGE, "masks")


def test_an_images_own_folder_of_masks_holds_its_instances():
    Path("p").mkdir()
    for label in (1, 2, 3):
        Image.fromarray(label == ROUGH).save(f"p/{label}.png")
    expected = lsm_seg.segment_instances(IMAGE, ROUGH).masks
    for image in (IMAGE, "photos/p.png"):
        np.testing.assert_array_equal(lsm_seg.segment_instances(image, "p").masks, expected)


@pytest.mark.parametrize("image", [IMAGE, "photos/p.png"], ids=["array", "path"])
def test_annotations_keep_their_categories(image):
    content = coco(ROUGH == 2) | {"categories": [{"id": 7, "name": "lemon"}]}
    content["annotations"][0]["category_id"] = 7
    Path("set.json").write_text(json.dumps(content))
    result = lsm_seg.segment(image, "set.json")
    assert iou(result.labels == 1, TRUTH == 2) > 0.9 and [each.name for each in result.classes] == ["lemon"]
    result.save("again.json", to="coco")
    assert json.loads(Path("again.json").read_text())["categories"] == [{"id": 1, "name": "lemon"}]


def test_boxes_are_cut_out():
    boxes = boxes_of(TRUTH)
    found = lsm_seg.segment_instances(IMAGE, boxes=boxes.tolist())
    assert min(iou(mask, label == TRUTH) for label, mask in enumerate(found.masks, 1)) > 0.9
    assert lsm_seg.segment_instances(IMAGE, boxes=np.zeros((0, 4))).masks.shape == (0, *TRUTH.shape)
    for bad, cause in [
        (boxes[:, :3], "rows of"),
        (boxes[:, [2, 1, 0, 3]], "is empty"),
        (boxes / 200, "fractions"),
    ]:
        with refused(cause):
            lsm_seg.segment_instances(IMAGE, boxes=bad)
    with refused("either"):
        lsm_seg.segment_instances(IMAGE, ROUGH, boxes=boxes)


@pytest.mark.parametrize("function", [lsm_seg.segment, lsm_seg.segment_instances])
@pytest.mark.parametrize(
    "form",
    [
        np.float32,
        np.ndarray.tolist,
        lambda rows: rows[None],
        lambda rows: rows[0],
        lambda rows: np.c_[rows, [0.9] * 3, [2] * 3],
    ],
)
def test_boxes_are_not_taken_for_masks(function, form):
    with refused("looks like boxes"):
        function(IMAGE, form(boxes_of(TRUTH)))


@pytest.mark.parametrize("kind", ["scores", "binary", "volume", "multilabel", "ids", "boxes", "cut-box"])
def test_a_result_tells_of_itself(kind):
    asked = question(kind)
    result = asked.of_arrays()
    assert len(result.classes) == result.marginals.shape[0 if isinstance(result, lsm_seg.Instances) else -1]
    assert len(repr(result)) < 100 and "\n" not in str(result) and 0 <= result.doubt <= 1
    assert Image.open(io.BytesIO(result._repr_png_())).mode == "RGB"
    words = asked.command()
    run(*words, *["--outputs", "panel"] * (words[0] == "infer"))
    np.testing.assert_array_equal(result.panel(), Image.open("out/p.panel.png"))
    figures = [each["doubt"] for each in json.loads(Path("out/p.json").read_text()).get("review", ())]
    assert figures in ([], [result.doubt], getattr(result, "doubts", None)) or kind == "multilabel"


def test_what_changed_is_counted_and_a_spoiled_mask_is_doubted():
    result, spoiled = (lsm_seg.segment(IMAGE, np.roll(TRUTH == 1, shift, 1)) for shift in (0, 9))
    assert spoiled.changed == np.mean(spoiled.labels != np.roll(TRUTH == 1, 9, 1)) > 0
    assert spoiled.doubt > 2 * result.doubt


@pytest.mark.parametrize("kind", ["auto", "instances"])
def test_the_metrics_are_the_commands(kind):
    run(f"evaluate --images photos --truth truth --unary masks --unary-kind {kind} --model auto --trimap 2")
    report = json.loads(next(Path("out").rglob("metrics.json")).read_text())["models"]["auto"]
    found = lsm_seg.evaluate(
        lsm_seg.segment_batch("photos", "masks", kind), ["truth/p.png", "truth/q.png"], [2]
    )
    whole, band = report.values()
    assert found["trimap"][2] == pytest.approx(band)
    assert {name: found[name] for name in whole if name in found} == pytest.approx(
        {name: value for name, value in whole.items() if name not in ("seconds", "stopped_short")}
    )


def test_the_metrics_agree_with_scikit_learn_over_masks_of_different_classes():
    masks, truths = [ROUGH * (ROUGH != 1), ROUGH * (ROUGH < 2)], [TRUTH, np.where(TRUTH == 3, 255, TRUTH)]
    results = lsm_seg.segment_batch([IMAGE] * 2, masks)
    found, scored = lsm_seg.evaluate(results, truths), np.ravel(truths) != 255
    true, labels = np.ravel(truths)[scored], np.ravel([each.labels for each in results])[scored]
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(true, labels))
    assert found["miou"] == pytest.approx(metrics.jaccard_score(true, labels, average="macro"))
    result = lsm_seg.segment(IMAGE, logits_of(ROUGH, 4))
    expected = metrics.log_loss(TRUTH.ravel(), result.marginals.reshape(-1, 4))
    assert lsm_seg.evaluate(result, TRUTH)["kl"] == pytest.approx(expected, rel=1e-4)
    with refused("but its image is"):
        lsm_seg.evaluate(result, TRUTH[1:])


@pytest.mark.parametrize(("white", "true_white"), [(1, 255), (255, 1), (255, 255)])
def test_binary_masks_and_their_truth_need_not_agree_on_white(white, true_white):
    result = lsm_seg.segment(IMAGE, np.uint8(white * (ROUGH == 1)))
    found = lsm_seg.evaluate(result, np.uint8(true_white * (TRUTH == 1)))
    assert found["accuracy"] == pytest.approx(np.mean((result.labels > 0) == (TRUTH == 1)))


SETTINGS = """
import logging, os, random, sys, warnings
import cv2, numpy as np, lsm_seg
from PIL import Image

def work():
    mask = np.array(Image.open("masks/p.png"))
    lsm_seg.evaluate(lsm_seg.segment("photos/p.png", mask, threads=1), mask)
    lsm_seg.segment(sys.argv[1], "mobilenet", model="3-layer").panel()
    lsm_seg.cut_out("photos/p.png", (20, 20, 90, 90), model="guided").cutout()

def settings():
    logger = logging.getLogger()
    return (dict(os.environ), np.geterr(), np.random.get_state()[1].tolist(), random.getstate(),
            logger.level, logger.handlers[:], cv2.getNumThreads(), Image.MAX_IMAGE_PIXELS,
            Image.registered_extensions().copy())

cv2.setRNGSeed(5)
drawn = cv2.randu(np.zeros(3), 0, 1)
cv2.setRNGSeed(5)
before = settings()
work()
assert (cv2.randu(np.zeros(3), 0, 1) == drawn).all()
assert settings() == before, [(old, new) for old, new in zip(before, settings()) if old != new]
filters = warnings.filters[:]  # Other libraries add their own as they are imported.
work()
assert warnings.filters == filters
"""


def test_a_call_changes_no_setting_of_its_callers():
    subprocess.run(
        [sys.executable, "-c", SETTINGS, Path(__file__).parents[1] / "formats/turned.heic"], check=True
    )


def test_torch_and_transformers_keep_their_settings(tmp_path):
    torch, logging = pytest.importorskip("torch"), pytest.importorskip("transformers.utils.logging")
    from lsm_seg._base.pretrained import read_network, torch_inference
    from lsm_seg._base.threads import use_threads

    def settings():
        return torch.get_num_threads(), logging.get_verbosity(), logging.is_progress_bar_enabled()

    before = settings()
    with use_threads(before[0] + 1), torch_inference():
        assert torch.get_num_threads() == before[0] + 1
        loaded = torch.nn.Identity(), {"missing_keys": []}
        read_network(SimpleNamespace(from_pretrained=lambda *_, **__: loaded), tmp_path, "")
    assert settings() == before


def two_categories():
    """Of p.png. It lists q.png without annotations."""
    content = coco(ROUGH == 2, "p.png") | {
        "categories": [{"id": 3, "name": "pear"}, {"id": 7, "name": "lemon"}]
    }
    content["annotations"][0]["category_id"] = 7
    content["images"].append(content["images"][0] | {"id": 99, "file_name": "q.png"})
    Path("set.json").write_text(json.dumps(content))


def test_an_image_without_annotations_has_no_instances():
    two_categories()
    results = lsm_seg.segment_batch("photos", "set.json")
    assert [len(each.classes) for each in results] == [1, 0]
    for empty in (
        results[1],
        lsm_seg.segment("photos/q.png", "set.json"),
        lsm_seg.segment_instances(IMAGE, []),
    ):
        assert not empty.labels.any() and not empty.marginals.size and empty.changed == 0
        assert (
            empty.panel().width and empty.overlay().size == ROUGH.shape[::-1] and "0 instances" in repr(empty)
        )


@pytest.mark.parametrize("given", ["set.json", "p.txt"])
def test_save_numbers_categories_as_the_command_does(given):
    two_categories()
    Path("p.txt").write_text("5 0.2 0.2 0.4 0.2 0.3 0.5\n")
    run(f"infer photos/p.png --unary {given} --to png")
    lsm_seg.segment("photos/p.png", given).save("saved.png")
    saved, written = (np.array(Image.open(each)) for each in ("saved.png", "out/p.classes.png"))
    assert np.array_equal(saved, written) and saved.max() == {"set.json": 2, "p.txt": 6}[given]


def test_a_negative_label_is_no_object():
    mask = np.int16(ROUGH == 1) - (ROUGH == 2)
    result = lsm_seg.segment(IMAGE, mask, model="unary")
    assert [label for label, _ in result.polygons()] == [1]
    assert iou(np.array(result.cutout())[..., 3] > 127, ROUGH == 1) > 0.8
    with refused("from -1 to 1"):
        result.save("a.png")


def test_the_metrics_do_not_depend_on_where_an_empty_mask_stands():
    results, truths = lsm_seg.segment_batch([IMAGE] * 2, [0 * ROUGH, ROUGH]), [0 * TRUTH, TRUTH]
    assert lsm_seg.evaluate(results, truths) == lsm_seg.evaluate(results[::-1], truths[::-1])


def test_a_folder_of_truth_is_paired_by_name():
    results = lsm_seg.segment_batch("photos", "masks")[::-1]
    expected = lsm_seg.evaluate(results, ["truth/q.png", "truth/p.png"], [2], ignore=[3])
    assert lsm_seg.evaluate(results, "truth", 2, ignore=3) == expected
    Path("truth/p.png").unlink()
    with refused("no truth for p.png"):
        lsm_seg.evaluate(results, "truth")


@pytest.mark.parametrize("white", [1, 255])
def test_the_overlay_of_a_grey_mask_has_the_panels_colour(white):
    result = lsm_seg.segment(IMAGE, np.uint8(white * (ROUGH == 1)))
    [colour] = np.unique(np.array(result.overlay(1))[result.labels > 0], axis=0)
    assert np.ptp(colour) > 100 and (np.array(result.panel()) == colour).all(axis=-1).any()


@pytest.mark.parametrize("images", ["photos", ["photos/p.png", Path("photos/q.png")]])
def test_a_batch_searches_its_folders_once(monkeypatch, images):
    from lsm_seg.runner import pairing

    calls, pair = [], pairing.pair
    monkeypatch.setattr(pairing, "pair", lambda *given: calls.append(given) or pair(*given))
    Path("regions").mkdir()
    for seed, name in enumerate("pq"):
        np.save(f"regions/{name}.npy", scene(seed)[1][None])
    options = {"model": "2-layer", "superpixels": "regions"}
    results = lsm_seg.segment_batch(images, "masks", **options)
    assert len(calls) == 1
    np.testing.assert_array_equal(
        results[1].marginals, lsm_seg.segment("photos/q.png", "masks", **options).marginals
    )
    Path("masks/q.png").unlink()
    with refused("image 1: .* has no file for q.png"):
        lsm_seg.segment_batch(images, "masks")
