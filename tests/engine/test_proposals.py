"""Mask proposals: SAM 2's, the user's own, and those of a stand-in that knows the picture's flat surfaces."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coding
from skimage import data

import lsm_seg
from lsm_seg import InputError, segment
from lsm_seg.sam2 import network as sam2
from lsm_seg.sam2.network import BOTTOM_RIGHT, GRID, POSITIVE, TOP_LEFT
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
    """Its embedding holds each cell's surface, and it answers with a surface, or with the whole person."""

    encoded = decoded = 0

    def encode(self, picture):
        self.encoded += 1
        surfaces = np.abs(picture[..., None, :] - COLOURS).sum(axis=-1).argmin(axis=-1)
        planes = [
            [on_grid(surfaces == each, (side, side)) for each in range(4)] for side in (GRID, GRID // 4)
        ]
        return sam2.record(fine=np.float16(planes[0]), coarse=np.float16(planes[1]))

    def decode(self, embedding, prompts, mask=None, several=True):
        self.decoded += 1
        planes, found = np.float32(embedding["fine"][0]), []
        for points in map(np.array, prompts):
            corners = points[np.isin(points[:, 2], (TOP_LEFT, BOTTOM_RIGHT))]
            x, y, _ = corners.mean(axis=0) if len(corners) else points[points[:, 2] == POSITIVE][0]
            surface = planes[:, int(y * GRID), int(x * GRID)].argmax()
            whole = planes[1] + planes[2] if surface in (1, 2) else planes[surface]
            found += [whole, planes[surface], whole] if several else [whole]
        return sam2.Masks(16 * np.array(found) - 8, np.full(len(found), 0.95, np.float32))


@pytest.fixture
def network(monkeypatch, tmp_path):
    stand_in = StandIn()
    for module in ("proposals", "predictor"):
        monkeypatch.setattr(f"lsm_seg.sam2.{module}.load_sam2", lambda _: stand_in)
    monkeypatch.setattr("lsm_seg.engine.config.require_extra", lambda _: None)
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
    run("infer p.png --unary mask.png --model sam2 --cache-dir cache -o c --backbone other/size")
    assert network.encoded == 2
    assert json.loads(Path("c/p.json").read_text())["settings"]["layers"][1]["backbone"] == "other/size"


def test_tune_encodes_each_image_once_and_keeps_the_layer(network):
    for folder, pixels in {"photos": IMAGE, "truth": np.uint8(PERSON), "masks": np.uint8(LAME)}.items():
        Path(folder).mkdir()
        for shift in range(3):
            Image.fromarray(np.roll(pixels, shift, axis=1)).save(f"{folder}/{shift}.png")
    run("tune --images photos --truth truth --unary masks --model sam2 --trials 2 --threads 1 --cache-dir c")
    assert network.encoded == 3 and "kind: sam2" in Path("out/tune/tuned.yaml").read_text()


def test_tiles_give_the_whole_images_result(network):
    run("infer p.png --unary mask.png --model sam2 --outputs labels --max-memory 1.306 --threads 1")
    assert json.loads(Path("out/p.json").read_text())["tiles"]["count"] > 1
    assert iou(np.asarray(Image.open("out/p.labels.png")) > 0, PERSON) > 0.9


def test_what_cannot_run_is_refused_by_name(network):
    with pytest.raises(InputError, match="not a volume"):
        segment(np.stack([IMAGE[..., 0]] * 6), np.stack([LAME] * 6), model="sam2", spacing=(1, 1, 1))
    assert "runs no SAM 2" in run("infer p.png --unary mask.png --backbone x/y", status=1).stderr
    with pytest.raises(InputError, match="fusion needs evidence"):
        segment(IMAGE, LAME, model={"layers": [{"kind": "sam2", "fusion": 0.5}]})


def test_without_the_extra_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"sam2 extra: pip install torch transformers$"):
        segment(IMAGE, LAME, model="sam2")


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


def test_the_real_network_mends_a_bitten_disc(tmp_path):
    pytest.importorskip("transformers", reason="needs the sam2 extra")
    with pytest.raises(InputError, match=r"hf download facebook/sam2\.1-hiera-tiny"):
        sam2.Sam2(str(tmp_path))
    try:
        sam2.load_sam2(sam2.DEFAULT_BACKBONE)
    except InputError as error:
        pytest.skip(str(error))
    disc = np.hypot(ROWS - 75, COLUMNS - 100) < 60
    picture = np.where(disc[..., None], data.coffee()[::2, ::2][:150, 50:250], data.grass()[:150, :200, None])
    bitten = disc & (np.hypot(ROWS - 75, COLUMNS - 150) > 36)
    assert iou(bitten, disc) < 0.8 and iou(segment(picture, bitten, model=SAM2).labels > 0, disc) > 0.95
