import numpy as np
import pytest

import lsm_seg
from lsm_seg.refiner.corrections import Corrections

Y, X = np.indices((300, 400))
DISC = np.hypot(Y - 150, X - 200) < 100
NOISE = np.random.default_rng(0).integers(8, size=(300, 400, 3))
IMAGE = np.uint8(np.where(DISC[..., None], (200, 60, 50), (60, 110, 90)) + NOISE)


def figure(mask):
    return lsm_seg.segment(IMAGE, mask).chosen["misplaced"]


@pytest.mark.parametrize(
    "faulty", [DISC & (X < 250), DISC | (np.hypot(Y - 150, X - 300) < 50), np.roll(DISC, 25, 1)]
)
def test_gross_faults_count_and_a_rough_outline_hardly_does(faulty):
    assert figure(faulty) > 0.03 > 0.003 > max(figure(np.roll(DISC, 2, axis=1)), figure(DISC))


def test_an_empty_mask_has_none():
    assert figure(np.zeros_like(DISC)) == 0


def test_pixels_that_every_class_denies_stay_as_given(monkeypatch):
    monkeypatch.setattr(Corrections, "of", lambda self, logit, *_, **__: np.full_like(logit, -200))
    mask = DISC * (1 + (X < 200))
    result = lsm_seg.segment(IMAGE, mask)
    deep = (np.hypot(Y - 150, X - 200) < 70) & (np.abs(X - 200) > 5)
    assert np.allclose(result.marginals.sum(axis=-1), 1, atol=1e-4)
    assert (result.labels == mask)[deep].all()
