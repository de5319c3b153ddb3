import numpy as np

from lsm_seg.core.solvers.result import Result
from lsm_seg.io.classes import Classes
from lsm_seg.report.panel import draw_panel
from tests.scenes import probabilities, scene

IMAGE, TRUTH, LOGITS = scene()
CLASSES = Classes.named(["sky", "grass", "box", "absent"], [(1, 2, 200), (3, 200, 4), (200, 5, 6), (7, 8, 9)])


def test_the_result_is_drawn_in_the_classes_colours_and_absent_classes_are_not():
    panel = draw_panel(IMAGE, [TRUTH], -LOGITS, Result(TRUTH, probabilities(LOGITS)), CLASSES)
    result_tile = np.asarray(panel)[24:264:5, 1000:1320:5]
    np.testing.assert_array_equal(result_tile, np.array(CLASSES.colours)[TRUTH])
    assert (7, 8, 9) not in {colour for _, colour in panel.getcolors(1 << 20)}


def test_what_a_model_lacks_is_left_out():
    assert draw_panel(IMAGE, [], -LOGITS, Result(TRUTH), CLASSES).width == 3 * 330 + 10
