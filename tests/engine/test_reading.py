"""Batches, gaps and the options for reading, from end to end."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lsm_seg import segment, segment_batch
from tests.scenes import refused, run, save_scenes, scene

IMAGE, TRUTH, LOGITS = scene()
IMAGES, _, STACK = map(np.stack, zip(*(scene(seed, (24, 32)) for seed in range(5)), strict=True))


def test_a_batch_gives_the_results_of_separate_calls():
    expected = [segment(*each, model="pair").marginals for each in zip(IMAGES, STACK, strict=True)]
    for images, scores in (
        (IMAGES, STACK),
        (IMAGES.transpose(0, 3, 1, 2), list(STACK.transpose(0, 3, 1, 2))),
    ):
        found = segment_batch(images, scores, model="pair", threads=2)
        np.testing.assert_array_equal([each.marginals for each in found], expected)


def test_a_batch_has_settings_for_each_image_and_numbers_its_errors():
    first, second = segment_batch(IMAGES[:2], STACK[:2], model="unary", present=[[0, 1], [2]])
    assert set(first.labels.flat) == {0, 1} and set(second.labels.flat) == {2}
    sure = segment_batch(IMAGES[:2], STACK[:2].argmax(-1), model="unary", confidence=[0.6, 0.9])
    assert [each.marginals.max() for each in sure] == pytest.approx([0.6, 0.9], abs=1e-3)
    with refused("image 1: .*swapped"):
        segment_batch(IMAGES[:2], [STACK[0], STACK[1].T], model="unary")
    with refused("5 images, but `scores` has 2"):
        segment_batch(IMAGES, STACK[:2])


def test_segment_points_a_batch_to_segment_batch():
    first = STACK.transpose(0, 3, 1, 2)
    for images, scores in (
        (IMAGES, first),
        (IMAGES, STACK),
        (IMAGES[0], first),
        (IMAGES, first[:, :1]),
        (IMAGES[..., 0], first),
    ):
        with refused("segment_batch"):
            segment(images, scores, model="unary")
    with pytest.warns(UserWarning, match="volume.*segment_batch"):
        assert segment(IMAGES[..., 0], STACK, model="unary").labels.shape == (5, 24, 32)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        segment(IMAGES, STACK, model="unary", spacing=(1, 1, 1))
        for image in (IMAGE, IMAGE[..., 0], IMAGE.transpose(2, 0, 1)):  # nnU-Net's flat scores
            found = segment(image, LOGITS.transpose(2, 0, 1)[:, None], model="unary")
            np.testing.assert_array_equal(found.labels, LOGITS.argmax(-1))


@pytest.mark.parametrize("model", ["auto", "2-layer-pair", "bp", "dense-crf"])
def test_pixels_without_data_join_nothing(model):
    if model == "dense-crf":
        pytest.importorskip("pydensecrf")
    gap = np.zeros((*TRUTH.shape, 1), bool)
    gap[10:20, 20:40] = True
    image, alone = np.where(gap, np.nan, IMAGE / 255), segment(IMAGE, LOGITS, model="unary").marginals
    found = segment(image, LOGITS, model=model).marginals
    np.testing.assert_allclose(found[10:20, 20:40], alone[10:20, 20:40], atol=1e-4)
    if model != "auto":  # Its network looks across a gap.
        other = segment(image, np.where(gap, -LOGITS, LOGITS), model=model).marginals
        np.testing.assert_allclose(other[~gap[..., 0]], found[~gap[..., 0]], atol=0.02)
    found = segment(IMAGE, np.where(gap, np.nan, LOGITS), model=model).marginals
    np.testing.assert_allclose(found[10:20, 20:40], 1 / 3, atol=1e-4)
    with refused("every pixel"):
        segment(image * np.nan, LOGITS, model=model)


def test_unsure_pixels_are_255():
    result = segment(IMAGE, LOGITS, model="unary", min_confidence=0.6)
    np.testing.assert_array_equal(
        result.labels, np.where(result.marginals.max(-1) < 0.6, 255, LOGITS.argmax(-1))
    )
    confidence = np.where(TRUTH == 0, 0.55, 0.9)
    binary = segment(IMAGE, (TRUTH == 2) * 255, model="unary", confidence=confidence, min_confidence=0.6)
    np.testing.assert_array_equal(binary.labels, np.array([255, 0, 1])[TRUTH])
    with refused("stands for the class 255"):
        segment(IMAGE, np.array([0, 128, 255])[TRUTH], model="unary", min_confidence=0.6)


def test_the_command_names_its_rules_and_redoes_work_for_each_new_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scenes(tmp_path, 1)
    Image.fromarray(np.where(TRUTH == 2, 255, TRUTH).astype(np.uint8)).save("voc.png")
    Path("sure").mkdir()
    Image.fromarray(np.where(TRUTH == 0, 153, 230).astype(np.uint8)).save("sure/0.png")
    command = "infer photos --unary voc.png --model unary --outputs labels"
    assert "rules  labels, void" in run(f"{command} --verbose").output
    for more in ("--window -10,200", "--confidence sure", "--min-confidence 0.7"):
        assert "Skipped" not in run(command := f"{command} {more}").output
    np.testing.assert_array_equal(Image.open("out/0.labels.png"), np.array([255, 1, 255])[TRUTH])
    assert json.loads(Path("out/0.json").read_text())["rules"] == ["labels", "void"]
    assert "Skipped" in run(command).output
    Image.fromarray(np.full_like(TRUTH, 240)).save("sure/0.png")
    assert "Skipped" not in run(command).output
    assert "--window" in run("infer photos --unary voc.png --window 9,1", status=2).output
    assert "--confidence must be" in run("infer photos --unary voc.png --confidence 0.2", status=1).output


def test_the_summary_tells_what_auto_chose_and_only_a_confidence_that_was_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scenes(tmp_path, 1)
    command = "infer photos --unary masks --outputs labels --verbose"
    summary, record = run(command).output, json.loads(Path("out/0.json").read_text())
    assert "confidence" not in summary and record["settings"]["confidence"] is None
    assert f"chose  evidence learned, roughness {record['chosen']['roughness']}" in summary
    assert "labels of confidence 0.7" in run(f"{command} --confidence 0.7").output
    summary = run(f"{command} --model unary").output
    assert "labels of confidence 0.7" in summary and "chose" not in summary
