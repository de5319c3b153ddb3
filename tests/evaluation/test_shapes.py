import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from lsm_seg.evaluation.accumulator import MetricAccumulator
from lsm_seg.evaluation.metrics import Pool


def pool(truth, given, *results):
    scorer = MetricAccumulator(truth, [], 3, given)
    return Pool([scorer.measure(labels, None) for labels in results])


def rim(mask, width):
    padded = np.pad(mask, 1).astype(np.uint8)
    return mask & (cv2.erode(padded, np.ones((3, 3), np.uint8), iterations=width)[1:-1, 1:-1] == 0)


@pytest.mark.parametrize("seed", range(3))
def test_boundary_iou_is_that_of_each_mask_less_its_erosion(seed):
    rng = np.random.default_rng(seed)
    fields = gaussian_filter(rng.normal(size=(2, 90, 120, 3)), (0, 9, 9, 0))
    truth, labels = fields[0].argmax(axis=-1), (fields[0] + 0.3 * fields[1]).argmax(axis=-1)
    rims = [(rim(truth == label, 3), rim(labels == label, 3)) for label in range(3)]  # The diagonal is 150.
    expected = [(first & second).sum() / (first | second).sum() for first, second in rims]
    assert pool(truth, labels, labels).by_class("boundary_iou") == pytest.approx(expected)
    assert pool(truth, labels, labels).metric("boundary_iou") == pytest.approx(np.mean(expected))


def test_what_lies_under_void_does_not_count():
    truth = np.zeros((40, 40), int)
    truth[8:32, 8:32], truth[10:30, 10:30] = -1, 1
    found = pool(truth, np.abs(truth), np.abs(truth), np.maximum(truth, 0))
    assert (found.metric("boundary_iou"), found.metric("objects_lost")) == (1, 0)


@pytest.mark.parametrize("depth", [(), (3,)])
def test_an_object_is_lost_from_over_half_to_under_a_quarter(depth):
    truth, given, labels = np.zeros((3, *depth, 12, 22), int)
    for row, (had, kept) in zip(
        range(1, 12, 2), [(20, 0), (11, 4), (11, 5), (10, 0), (20, 20)], strict=False
    ):
        truth[..., row, 1:21], given[..., row, 1 : 1 + had], labels[..., row, 1 : 1 + kept] = 1, 1, 1
    found = pool(truth, given, labels)
    assert found.all_sums[0].objects.tolist() == [[1, 4, 0], [0, 2, 0]]
    assert found.metric("objects_lost") == 2 / 5


def test_a_pool_with_a_tally_that_lacks_shapes_has_none():
    truth = np.eye(5, dtype=int)
    all_sums = [MetricAccumulator(truth, [], 2, given).measure(truth, None) for given in (truth, None)]
    assert [Pool(all_sums).metric(name) for name in ("miou", "boundary_iou", "objects_lost")] == [
        1,
        None,
        None,
    ]
