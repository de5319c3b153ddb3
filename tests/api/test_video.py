import warnings

import numpy as np
import pytest
from skimage.measure import label as pieces

from lsm_seg import ConvergenceWarning, InputError, cut_out, evaluate, segment, segment_video
from lsm_seg.engine.split.shared_classes import SharedClasses
from lsm_seg.sam2.weights import DEFAULT_BACKBONE, Weights
from tests.clips import cells, clip, flickering
from tests.scenes import iou, refused

FRAMES, TRUTH = clip()
ROUGH = flickering(TRUTH)
PAIR, IDS = clip(objects=2)


@pytest.fixture(scope="module")
def joint():
    return segment_video(FRAMES, ROUGH)


def test_frames_mend_one_another(joint):
    alone = segment_video(FRAMES, ROUGH, temporal_weight=0)
    assert joint.labels.shape == TRUTH.shape and joint.marginals.shape == (*TRUTH.shape, 2)
    assert iou(joint.labels > 0, TRUTH > 0) > iou(alone.labels > 0, TRUTH > 0) + 0.02
    before, after = evaluate(alone, TRUTH), evaluate(joint, TRUTH)
    wrong = alone.labels != TRUTH
    assert before["flicker"] == pytest.approx((wrong[1:] != wrong[:-1]).sum() / TRUTH[1:].sum())
    assert after["flicker"] < before["flicker"] / 2 and after["kl"] < before["kl"]


def test_labels_marginals_and_certificate_agree(joint):
    assert np.array_equal(joint.marginals.argmax(axis=-1), joint.labels)
    assert np.allclose(joint.marginals.sum(axis=-1), 1, atol=1e-5)
    assert joint.converged and 0 <= joint.gap <= 1e-3 * TRUTH.size
    assert joint.energy_lower_bound <= joint.energy and joint.gap == joint.frames[3].gap
    assert all(np.bincount(pieces(each + 1, connectivity=1).ravel())[1:].min() >= 32 for each in joint.labels)
    assert joint.frames[2].cutout().mode == "RGBA" and joint.next_keyframe is None


@pytest.mark.filterwarnings("ignore::lsm_seg.LossWarning")
@pytest.mark.parametrize("count, options", [(3, {"temporal_weight": 0}), (1, {})])
def test_frames_that_are_not_joined_are_single_images(count, options):
    found = segment_video(FRAMES[:count], ROUGH[:count], **options)
    for at in range(count):
        assert np.array_equal(found.marginals[at], segment(FRAMES[at], ROUGH[at]).marginals)


def test_exact_masks_stay_even_across_a_cut():
    other, truth = (each[:, ::-1, ::-1] for each in clip(seed=1))
    frames, truth = np.concatenate([FRAMES, other]), np.concatenate([TRUTH, truth])
    assert min(map(iou, segment_video(frames, truth).labels > 0, truth > 0)) > 0.99


def test_threads_and_the_ids_values_do_not_matter():
    rough, table = flickering(IDS), np.array([0, 200, 7], np.uint8)
    first, second = segment_video(PAIR, rough, threads=1), segment_video(PAIR, table[rough], threads=2)
    assert np.mean(table[first.labels] != second.labels) < 1e-3
    assert np.array_equal(first.marginals, segment_video(PAIR, list(rough), threads=2).marginals)


def test_a_dropped_frame_comes_back_and_binding_labels_stay():
    dropped = TRUTH * (np.arange(8) != 4)[:, None, None].astype(np.uint8)
    assert iou(segment_video(FRAMES, dropped).labels[4] > 0, TRUTH[4] > 0) > 0.9
    assert np.array_equal(segment_video(FRAMES, dropped, confidence=1).labels, dropped)


def test_windows_leave_no_seam():
    frames, truth = clip(45)
    found = segment_video(frames, flickering(truth))
    assert len({each.gap for each in found.frames}) == 2
    assert found.gap == pytest.approx(found.frames[0].gap + found.frames[-1].gap)
    assert min(map(iou, found.labels > 0, truth > 0)) > 0.88


def test_scores_keep_classes_that_win_nowhere():
    logits = 3.0 * (flickering(IDS)[..., None] == np.arange(5))
    found = segment_video(PAIR, logits, "logit", "guided")
    assert found.marginals.shape[-1] == 5 and found.marginals.min() > 0
    assert np.array_equal(found.marginals.argmax(axis=-1), found.labels)
    assert np.allclose(found.marginals.sum(axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize("keys", [[0], [7], [3], [0, 7], [1, 2, 6]])
@pytest.mark.parametrize("model", ["auto", "guided"])
def test_keyframes_come_back_and_the_rest_is_filled(keys, model):
    given = {at: np.roll(IDS[at], 1, 0) for at in keys}
    found = segment_video(PAIR, given, model=model)
    assert all(np.array_equal(found.labels[at], given[at]) for at in keys)
    assert min(iou(found.labels == each, each == IDS) for each in (1, 2)) > 0.85
    assert found.next_keyframe in set(range(8)) - set(keys)


def test_an_object_may_arrive_late():
    frames, truth = clip(objects=2, arrives=3)
    found = segment_video(frames, {0: truth[0], 7: truth[7]}).labels
    assert iou(found[3:] == 2, truth[3:] == 2) > 0.9 and np.mean(found[:3] == 2) < 0.01


def test_a_cut_is_a_keyframe():
    found = segment_video(FRAMES, {0: cut_out(FRAMES[0], box=(6, 22, 58, 74)), 7: 255 * TRUTH[7]})
    assert iou(found.labels > 0, TRUTH > 0) > 0.9


def test_sam2_tracks_a_keyframe():
    pytest.importorskip("transformers", reason="needs the sam2 extra")
    try:
        Weights.of(DEFAULT_BACKBONE)
    except InputError as error:
        pytest.skip(str(error))
    assert iou(segment_video(FRAMES[:3], {1: TRUTH[1]}, model="sam2").labels > 0, TRUTH[:3] > 0) > 0.9


def test_ids_that_are_dealt_anew_are_refused():
    swapped = np.array([0, 2, 1], np.uint8)[IDS]
    for masks in ([(IDS, swapped)[at % 2][at] for at in range(8)], {0: IDS[0], 7: swapped[7]}):
        with refused("dealt anew"):
            segment_video(PAIR, masks)
    slipped = np.array([*IDS[:4], *swapped[4:]])  # A tracker may do so once.
    slipped[1, :46] = 0
    assert np.mean(segment_video(PAIR, slipped).labels[2:] == slipped[2:]) > 0.99


@pytest.mark.parametrize(
    "frames, masks, words",
    [
        (FRAMES, ROUGH[:5], "8 frames, but 5 masks"),
        (FRAMES, [*ROUGH[:7], None], r"1 of 8 frames have no mask \(7\)"),
        (FRAMES, {8: ROUGH[0]}, "count from 0 to 7"),
        (FRAMES, {"0": ROUGH[0]}, "numbers"),
        (FRAMES, {}, "no frame has a mask"),
        (FRAMES, ROUGH[0], "as a dict"),
        (FRAMES, None, "an entry for each frame"),
        ([], [], "no frames"),
        ([FRAMES[0], FRAMES[1, :50]], [ROUGH[0], ROUGH[1, :50]], "frame 1 is 50×144"),
        (FRAMES[:2], [np.ones((*ROUGH[0].shape, count)) / count for count in (3, 4)], "classes"),
        ("nothing.mp4", ROUGH, "nothing.mp4"),
    ],
)
def test_bad_input_is_named(frames, masks, words):
    with refused(words):
        segment_video(frames, masks)


def test_a_solver_that_stops_short_warns_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert not segment_video(FRAMES, ROUGH, tol=1e-9, max_iter=1).converged
    assert [each.category for each in caught] == [ConvergenceWarning]


@pytest.mark.parametrize("by_keyframes", [False, True])
def test_many_ids_share_classes_and_keep_their_own(by_keyframes):
    frames, truth, rough = cells()
    given = {0: truth[0], 5: truth[5]} if by_keyframes else rough
    found = segment_video(frames, given, temporal_weight=6)
    assert min(iou(found.labels == each, truth == each) for each in np.unique(truth)) > 0.85
    values = np.array([each.value for each in found.frames[0].classes])
    assert np.array_equal(values[found.marginals.argmax(axis=-1)], found.labels)
    assert np.allclose(found.marginals.sum(axis=-1), 1, atol=1e-5) and found.converged
    assert np.array_equal(found.labels[::5], truth[::5]) or not by_keyframes


@pytest.mark.parametrize("seed", range(5))
def test_shared_classes_part_neighbours_and_give_every_id_back(seed):
    random = np.random.default_rng(seed)
    blocks = random.permutation(144).reshape(12, 12) * (random.random((12, 12)) < 0.6)
    frames = [np.roll(np.pad(blocks.repeat(9, 0).repeat(9, 1), 9), 3 * at, 1) for at in range(3)]
    shared = SharedClasses.of(frames, 144)
    assert shared.size < 12
    for ids in frames:
        labels = shared.table[ids]
        assert np.array_equal(shared.ids(labels), ids)
        assert pieces(labels).max() == pieces(ids).max()
