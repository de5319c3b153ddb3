from dataclasses import replace

import numpy as np

from lsm_seg.core.solvers.result import Result
from lsm_seg.data.classes import Classes
from lsm_seg.data.scores import ScoreOptions
from lsm_seg.engine.config import PredictConfig
from lsm_seg.engine.result.panel import draw_panel
from lsm_seg.engine.result.prediction import Prediction
from lsm_seg.models import ModelConfig
from tests.scenes import prepare, probabilities, scene

IMAGE, TRUTH, LOGITS = scene()
CLASSES = Classes.named(["sky", "grass", "box", "absent"], [(1, 2, 200), (3, 200, 4), (200, 5, 6), (7, 8, 9)])
SAMPLE = prepare(IMAGE, np.dstack([LOGITS, np.full(TRUTH.shape, -9)]), ScoreOptions(classes=CLASSES))


def panel_of(sample, result):
    return draw_panel(
        Prediction(
            sample,
            PredictConfig(ModelConfig()),
            [],
            [],
            "",
            [],
            result.labels,
            result.marginals,
            layers=sample.layers or (),
        )
    )


def test_the_result_is_drawn_in_the_classes_colours_and_absent_classes_are_not():
    panel = panel_of(replace(SAMPLE, layers=[TRUTH]), Result(TRUTH, probabilities(LOGITS)))
    result_tile = np.asarray(panel)[24:264:5, 1000:1320:5]
    tinted = 0.55 * np.array(CLASSES.colours)[TRUTH] + 0.45 * IMAGE.mean(axis=-1, keepdims=True)
    np.testing.assert_allclose(result_tile, tinted, atol=0.75)  # The grey is rounded, and then the blend.
    distances = np.linalg.norm(result_tile[..., None, :] - np.array(CLASSES.colours[:3]), axis=-1)
    np.testing.assert_array_equal(distances.argmin(axis=-1), TRUTH)
    assert (7, 8, 9) not in {colour for _, colour in panel.getcolors(1 << 20)}


def test_what_a_model_lacks_is_left_out():
    assert panel_of(SAMPLE, Result(TRUTH)).width == 4 * 330 + 10


def test_the_changed_pixels_are_marked_and_no_others():
    labels = SAMPLE.target.best_labels()
    labels[10:20, 30:40] = 3
    tile = np.asarray(panel_of(SAMPLE, Result(labels)))[24:264:5, 1000:1320:5]
    np.testing.assert_array_equal(tile[..., 0] != tile[..., 1], labels == 3)
