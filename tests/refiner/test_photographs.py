"""Floors on real photographs, which a worse network or a worse weighing of it would break."""

import cv2
import numpy as np
import pytest
from skimage import data
from sklearn.metrics import jaccard_score, log_loss

import lsm_seg


def pasted(front, back):
    """A horse that is textured by one photograph, on another, so that its truth is exact."""
    truth = np.pad(cv2.resize(np.uint8(~data.horse()), (200, 164)) > 0, 36)
    front, back = (
        cv2.resize(each, truth.shape[::-1], interpolation=cv2.INTER_AREA) for each in (front, back)
    )
    cover = cv2.GaussianBlur(np.float32(truth), (0, 0), 0.6)[..., None]
    return np.uint8(cover * front + (1 - cover) * back), truth


PASTED = [
    pasted(data.coffee()[:, 420:], data.rocket()),
    pasted(data.astronaut()[330:, :200], data.rocket()[:300]),
]
Y, X = np.indices(PASTED[0][1].shape)


def iou(labels, truth):
    return jaccard_score(truth.ravel(), labels.ravel() > 0)


@pytest.mark.parametrize(("image", "truth"), PASTED, ids=["coffee", "astronaut"])
def test_coarse_scores_become_accurate_and_calibrated(image, truth):
    rough = cv2.GaussianBlur(np.float32(np.roll(truth, 4, axis=1)), (0, 0), 6).clip(0.02, 0.98)
    result = lsm_seg.segment(image, rough)
    found = result.marginals[..., 1].ravel()
    assert iou(result.labels, truth) > 0.9 > 0.8 > iou(rough > 0.5, truth)
    assert log_loss(truth.ravel(), found) < 0.5 * log_loss(truth.ravel(), rough.ravel())
    assert abs(np.maximum(found, 1 - found).mean() - np.mean(result.labels == truth)) < 0.03


@pytest.mark.parametrize(("image", "truth"), PASTED, ids=["coffee", "astronaut"])
def test_a_box_or_a_click_finds_the_object(image, truth):
    assert iou(lsm_seg.cut_out(image, box=(40, 38, 234, 196)).labels, truth) > 0.85
    assert iou(lsm_seg.cut_out(image, points=[(120, 100)]).labels, truth) > 0.8


def test_a_box_around_a_cup_gives_more_than_its_inside():
    labels = lsm_seg.cut_out(data.coffee(), box=(168, 15, 412, 310)).labels
    assert labels[140, 290] and labels[40, 290] and labels[240, 300]  # coffee, rim and body
    assert not labels[20, 175] and not labels[20, 405]


def test_a_lost_part_comes_back_to_a_rough_mask():
    image, truth = PASTED[0]
    lost = truth & (np.hypot(Y - 100, X - 120) < 18)
    labels = lsm_seg.segment(image, np.roll(truth & ~lost, 3, axis=0)).labels
    assert labels[lost].mean() > 0.9


def test_an_exact_part_does_not_grow_into_its_whole():
    image, truth = PASTED[0]
    assert iou(lsm_seg.segment(image, truth & (X < 150)).labels, truth & (X < 150)) > 0.98


def test_an_outline_that_the_image_does_not_show_stays():
    zone = np.hypot(*(np.indices((256, 256)) - 128)) < 70
    assert iou(lsm_seg.segment(data.gravel()[:256, :256], zone).labels, zone) > 0.98


def test_a_volume_does_not_balloon_into_like_tissue():
    random = np.random.default_rng(0)
    radius = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    tissue = cv2.GaussianBlur(random.normal(size=(32, 32, 32)), (0, 0), 1.5)
    volume = np.uint8(np.where((radius < 7) | (tissue > 0), 90, 150) + random.normal(0, 8, radius.shape))
    model = {"evidence": "guided", "gamma": 0.15, "theta": 0, "roughness": 3}
    assert (
        lsm_seg.segment(volume, radius < 7, model=model, spacing=(1, 1, 1)).labels.sum()
        < 1.3 * (radius < 7).sum()
    )


def test_specks_do_not_multiply_along_joints():
    random = np.random.default_rng(0)
    logits = 6 * cv2.GaussianBlur(random.normal(size=(160, 160, 4)), (0, 0), 5) / 0.4 + [1.5, 0, 0, 0]
    before, after = logits.argmax(axis=-1), lsm_seg.segment(data.brick()[:160, :160], logits).labels
    assert cv2.connectedComponents(np.uint8(after > 0))[0] <= cv2.connectedComponents(np.uint8(before > 0))[0]


def test_small_objects_among_several_classes_are_not_erased():
    image, truth = PASTED[0]
    spots = (np.hypot(Y - 18, X % 50 - 25) < 4) & (X < 250)
    labels = lsm_seg.segment(image, np.roll(truth, 4, axis=1) + 2 * spots).labels
    assert all((labels[:36, left : left + 50] == 2).sum() > 20 for left in range(0, 250, 50))


@pytest.mark.parametrize("model", ["auto", "guided"])
def test_hues_of_one_brightness_are_told_apart(model):
    disc = np.hypot(Y - 100, X - 120) < 35
    image = np.uint8(np.where(disc[..., None], (40, 90, 220), (40, 115, 90)))
    assert iou(lsm_seg.segment(image, np.roll(disc, 4, axis=1), model=model).labels, disc) > 0.97
