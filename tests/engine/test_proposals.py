"""Mask proposals: the user's own, and those of a stand-in that knows the picture's flat surfaces."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coding
from safetensors.numpy import save_file
from scipy import ndimage

import lsm_seg
from lsm_seg import InputError, segment
from lsm_seg._base.pretrained import normalised
from lsm_seg.sam2.network import BOTTOM_RIGHT, POSITIVE, TOP_LEFT, Sam2
from lsm_seg.sam2.views import on_grid
from tests.scenes import iou, run

ROWS, COLUMNS = np.indices((150, 200))
SHIRT = (abs(ROWS - 50) < 28) & (abs(COLUMNS - 60) < 28)
LEGS = (abs(ROWS - 100) < 23) & (abs(COLUMNS - 60) < 22)
PERSON, BALL = SHIRT | LEGS, np.hypot(ROWS - 90, COLUMNS - 150) < 26
SURFACES = np.select([SHIRT, LEGS, BALL], [1, 2, 3])
COLOURS = np.array([(90, 130, 90), (210, 60, 50), (40, 50, 160), (230, 220, 70)])
IMAGE = np.uint8(COLOURS[SURFACES] + np.random.default_rng(0).integers(-9, 10, (150, 200, 3)))
LAME = PERSON & ~((ROWS > 92) & (COLUMNS > 48))  # Much of the legs is missing.
# With no object pass, which would mend so plain a picture by itself.
SAM2 = {"evidence": "guided", "beta": 0.4, "layers": [{"kind": "sam2"}]}


class StandIn:
    """Its maps hold each cell's surface, and it answers with a surface, or with the whole person."""

    encoded = decoded = 0

    def encode(self, pixels):
        self.encoded += 1
        distances = [abs(pixels[0] - normalised(colour[None, None])[0]).sum(axis=0) for colour in COLOURS]
        surfaces = np.argmin(distances, axis=0)
        grids = [tuple(side // stride for side in surfaces.shape) for stride in (4, 8, 16)]
        return [np.float16(np.dstack([on_grid(surfaces == k, grid) for k in range(4)])) for grid in grids]

    def decode(self, maps, points, mask):
        self.decoded += 1
        planes, corners = np.float32(maps[0]), points[np.isin(points[:, 2], (TOP_LEFT, BOTTOM_RIGHT))]
        x, y, _ = corners.mean(axis=0) if len(corners) else points[points[:, 2] == POSITIVE][0]
        surface = planes[int(y * planes.shape[0]), int(x * planes.shape[1])].argmax()
        whole = planes[..., 1] + planes[..., 2] if surface in (1, 2) else planes[..., surface]
        return 16 * np.array([whole, whole, planes[..., surface], whole]) - 8, np.full(4, 0.95, np.float32)


def save_weights(folder, value=0):
    """With as many blocks as the smallest SAM 2."""
    Path(folder).mkdir(exist_ok=True)
    tensors = {f"vision_encoder.{block}.attn.qkv.weight": np.float32([value]) for block in range(12)}
    save_file(tensors, f"{folder}/model.safetensors")
    return f"{folder}/model.safetensors"


@pytest.fixture
def network(monkeypatch, tmp_path):
    stand_in, weights = StandIn(), save_weights(tmp_path / "0123abc")
    monkeypatch.setattr("lsm_seg.sam2.views.load_sam2", lambda _: Sam2(stand_in))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: weights)
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("p.png")
    Image.fromarray(np.uint8(LAME)).save("mask.png")
    return stand_in


def test_a_lost_part_comes_back_with_a_certificate(network):
    result, alone = (segment(IMAGE, LAME, model=model) for model in (SAM2, "guided"))
    assert iou(alone.labels > 0, PERSON) < 0.85 and iou(result.labels > 0, PERSON) > 0.97
    assert result.converged and 0 <= result.gap <= 1e-3 * LAME.size and result.chosen["proposal_weight"] == 1


@pytest.mark.parametrize("mask", [SHIRT, PERSON, np.roll(SHIRT, 2, axis=1)])
def test_an_exact_mask_stays_and_a_part_does_not_grow(network, mask):
    wanted = PERSON if mask is PERSON else SHIRT
    assert iou(segment(IMAGE, mask, model="sam2").labels > 0, wanted) >= min(iou(mask, wanted), 0.99)


def test_a_mask_that_is_stated_to_be_sure_stays(network):
    assert iou(segment(IMAGE, LAME, model="sam2", confidence=0.999).labels > 0, LAME) > 0.99


def test_an_empty_mask_needs_no_encoding(network):
    assert not segment(IMAGE, np.zeros_like(LAME), model="sam2").labels.any() and not network.encoded


def test_classes_share_one_encoding(network):
    labels = segment(IMAGE, np.uint8(LAME + 2 * BALL), model=SAM2).labels
    assert iou(labels == 1, PERSON) > 0.95 and iou(labels == 2, BALL) > 0.95 and network.encoded == 1


@pytest.mark.parametrize("exclusive", [False, True])
def test_instances_share_one_encoding(network, exclusive):
    found = lsm_seg.segment_instances(IMAGE, np.stack([LAME, BALL]), exclusive, model=SAM2)
    assert iou(found.masks[0], PERSON) > 0.95 and iou(found.masks[1], BALL) > 0.95 and network.encoded == 1


def test_clicks_are_answered_from_one_encoding_and_obeyed(network):
    cutter = lsm_seg.Cutter(IMAGE, model="sam2")
    assert iou(cutter.add(points=[(60, 50)]).labels > 0, PERSON) > 0.97
    encodings, result = network.encoded, cutter.add(points=[(60, 110)], point_labels=[0])
    assert result.marginals[110, 60, 1] == 0 and result.labels[50, 60] == 1 and network.encoded == encodings
    assert cutter.suggest() is not None and cutter.undo().labels[110, 60] == 1


def test_boxes_share_one_encoding_and_stay_within_themselves(network):
    Path("p.txt").write_text("0 0.3 0.48 0.29 0.69\n0 0.75 0.6 0.27 0.36\n")
    run("infer p.png --unary p.txt --model sam2 --outputs labels --no-cache")
    labels = np.asarray(Image.open("out/p.labels.png"))
    assert iou(labels == 1, PERSON) > 0.95 and iou(labels == 2, BALL) > 0.95 and network.encoded == 1
    assert not lsm_seg.cut_out(IMAGE, box=(30, 20, 90, 70), model="sam2").labels[70:].any()


def test_a_box_gives_the_answer_that_reaches_its_sides_though_a_part_is_surer(network, monkeypatch):
    def decode(maps, points, mask):
        whole = np.float32(maps[0][..., 1] + maps[0][..., 2])
        rows = np.arange(len(whole))[:, None]
        part = whole * (rows < rows[whole.any(axis=1)].max() - 0.13 * len(whole))
        return 16 * np.array([part, part, whole, part]) - 8, np.float32([0.99, 0.99, 0.85, 0.99])

    monkeypatch.setattr(network, "decode", decode)
    assert iou(lsm_seg.cut_out(IMAGE, box=(29, 19, 92, 126), model="sam2").labels > 0, PERSON) > 0.95


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_class_that_wins_with_under_half_gives_probabilities(network):
    scores = np.where(PERSON[..., None], [0.17, 0.32, 0.17, 0.17, 0.17], [0.6, 0.1, 0.1, 0.1, 0.1])
    result = segment(IMAGE, scores, model=SAM2)
    assert np.isfinite(result.marginals).all() and iou(result.labels == 1, PERSON) > 0.9


def test_the_region_term_alone_mends_scores(network):
    scores = np.where(LAME, 0.9, np.where(PERSON, 0.3, 0.1))
    model = {"beta": 2, "layers": [{"kind": "sam2"}]}
    assert iou(segment(IMAGE, scores, model=model).labels > 0, PERSON) > 0.97


def test_a_second_run_takes_the_proposals_from_the_cache(network):
    run("infer p.png --unary mask.png --model sam2 --cache-dir cache --outputs labels -o a")
    counts = network.encoded, network.decoded
    run("infer p.png --unary mask.png --model sam2 --cache-dir cache --outputs labels -o b")
    assert (network.encoded, network.decoded) == counts and counts[0] == 1
    assert Path("a/p.labels.png").read_bytes() == Path("b/p.labels.png").read_bytes()
    assert json.loads(Path("b/p.json").read_text())["settings"]["backbone_revision"] == "0123abc"


def test_new_weights_in_the_same_folder_are_new_work(network):
    Path("photos").mkdir()
    Path("p.png").rename("photos/p.png")
    Path("masks").mkdir()
    Path("mask.png").rename("masks/p.png")
    for value, encodings in [(1, 1), (1, 1), (2, 2)]:
        save_weights("mine", value)
        before = network.encoded
        said = run("infer photos --unary masks --model sam2 --backbone mine --cache-dir c --threads 1").output
        assert network.encoded == encodings and ("Skipped 1" in said) == (before == encodings)


@pytest.mark.parametrize("as_mask", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_an_object_that_no_proposal_speaks_for_keeps_what_auto_gave_it(network, seed, as_mask):
    """Poles and signs that SAM 2 does not see, which stand before the surfaces that it does."""
    random, labels = np.random.default_rng(seed), SURFACES.copy()
    picture = IMAGE.copy()
    for column in random.permutation(np.arange(8, 190, 14))[:8]:
        top, (height, width) = random.integers(5, 110), random.permutation([(30, 2), (5, 5)])[0]
        labels[top : top + height, column : column + width] = 4
    picture[labels == 4] += 25
    scores = labels if as_mask else np.where(labels[..., None] == np.arange(5), 0.7, 0.075)
    alone, found = (segment(picture, scores, model=model).labels == 4 for model in ("auto", "sam2"))
    parts, count = ndimage.label(alone)
    assert count >= 6 and network.decoded and (ndimage.mean(found, parts, range(1, count + 1)) > 0.5).all()


def test_tune_encodes_each_image_once_and_keeps_the_layer(network):
    for folder, pixels in {"photos": IMAGE, "truth": np.uint8(PERSON), "masks": np.uint8(LAME)}.items():
        Path(folder).mkdir()
        for shift in range(3):
            Image.fromarray(np.roll(pixels, shift, axis=1)).save(f"{folder}/{shift}.png")
    run("tune --images photos --truth truth --unary masks --model sam2 --trials 2 --threads 1 --cache-dir c")
    assert network.encoded == 3 and "kind: sam2" in Path("out/tune/tuned.yaml").read_text()


def test_tiles_give_the_whole_images_result(network):
    run("infer p.png --unary mask.png --model sam2 --outputs labels --max-memory 0.906 --threads 1")
    assert json.loads(Path("out/p.json").read_text())["tiles"]["count"] > 1
    assert iou(np.asarray(Image.open("out/p.labels.png")) > 0, PERSON) > 0.9


def test_what_cannot_run_is_refused_by_name(network):
    with pytest.raises(InputError, match="not a volume"):
        segment(np.stack([IMAGE[..., 0]] * 6), np.stack([LAME] * 6), model="sam2", spacing=(1, 1, 1))
    assert "runs no SAM 2" in run("infer p.png --unary mask.png --backbone x/y", status=1).stderr
    with pytest.raises(InputError, match="fusion needs evidence"):
        segment(IMAGE, LAME, model={"layers": [{"kind": "sam2", "fusion": 0.5}]})


MASKS = np.stack([PERSON, SHIRT, LEGS, BALL])


def test_overlapping_masks_are_the_regions_of_one_cardinality_term():
    scores = np.random.default_rng(0).uniform(0.1, 0.9, LAME.shape)
    weights = [0.9, 0.5, 0.7, 1]
    generated = [
        {"segmentation": each, "predicted_iou": own} for each, own in zip(MASKS, weights, strict=True)
    ]
    regions = [np.flatnonzero(mask) for mask in MASKS]
    for given, own in [(MASKS, 1), (generated, weights)]:
        result = segment(IMAGE, scores, model={"beta": 3, "alpha": 0.8}, superpixels=given, tol=1e-5)
        term = lsm_seg.Cardinality(regions, weights=3 * np.array(own))
        direct = segment(IMAGE, scores, model={}, terms=term, tol=1e-5)
        assert abs(result.upper_bound - direct.upper_bound) <= result.gap + direct.gap + 1e-2
        assert np.abs(result.marginals - direct.marginals).max() < 0.02


def test_the_mask_generators_json_mends_a_mask_as_a_stack_does(network):
    coded = [coding.encode(np.asfortranarray(mask, np.uint8)) for mask in MASKS]
    Path("regions").mkdir()
    entries = [
        {"segmentation": rle | {"counts": rle["counts"].decode()}, "predicted_iou": 1.0} for rle in coded
    ]
    Path("regions/p.json").write_text(json.dumps(entries))
    run("infer p.png --unary mask.png --superpixels regions --model guided --outputs labels")
    labels = np.asarray(Image.open("out/p.labels.png")) > 0
    assert iou(labels, PERSON) > 0.95
    assert np.array_equal(labels, segment(IMAGE, LAME, model="guided", superpixels=MASKS).labels > 0)
    Path("bad.json").write_text(json.dumps([{"segmentation": {"size": [9, 9], "counts": [81]}}]))
    error = run("infer p.png --unary mask.png --superpixels bad.json -o bad", status=1).stderr
    assert "bad.json: mask 1: its RLE has the size [9, 9]" in error
