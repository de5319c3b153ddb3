import numpy as np
import pytest

from lsm_seg import Cardinality, Custom, Potts, Power, segment, solve
from tests.scenes import refused, scene

IMAGE, TRUTH, LOGITS = scene()
PIXELS = np.arange(TRUTH.size).reshape(TRUTH.shape)


def test_a_dict_is_a_model_file(tmp_path):
    (tmp_path / "model.yaml").write_text("gamma: 2\nlayers: [{kind: bilateral}]\nbeta: 3\ntruncation: 0.2\n")
    model = {"gamma": 2, "layers": [{"kind": "bilateral"}], "beta": 3}
    by_file, by_dict = (segment(IMAGE, LOGITS, model=each) for each in (tmp_path / "model.yaml", model))
    np.testing.assert_array_equal(by_dict.marginals, by_file.marginals)
    with refused("model: gama: unknown key"):
        segment(IMAGE, LOGITS, model={"gama": 2})
    with refused("a preset's name, a file or a dict, not int"):
        segment(IMAGE, LOGITS, model=3)


def test_added_terms_are_over_the_pixels_in_row_order():
    edges = [np.c_[grid[:-1].ravel(), grid[1:].ravel()] for grid in (PIXELS, PIXELS.T)]
    added = segment(IMAGE, LOGITS, model="unary", terms=Potts(np.concatenate(edges), 1.5))
    own = segment(IMAGE, LOGITS, model={"gamma": 1.5, "theta": 0})
    assert added.upper_bound == pytest.approx(own.upper_bound, abs=added.gap + own.gap)
    assert np.mean(added.labels == own.labels) > 0.99

    reward = Custom(value=lambda chosen: -50.0 * chosen[0, 2], variables=[PIXELS[1, 3]], separates=True)
    assert segment(IMAGE, LOGITS, model="pair", terms=[reward]).labels[1, 3] == 2 != TRUTH[1, 3]
    with refused("bp cannot use terms"):
        segment(IMAGE, LOGITS, model="bp", terms=[reward])


@pytest.mark.parametrize("layer", [np.ma.masked_equal(TRUTH, 1), np.where(TRUTH == 1, np.nan, TRUTH - 2.0)])
def test_a_layer_may_leave_pixels_in_no_region(layer):
    result = segment(IMAGE, -LOGITS, "energy", "2-layer", layer, beta=5)
    regions = Cardinality([PIXELS[number == TRUTH] for number in (0, 2)], Power(0.8), 5)
    expected = solve(-LOGITS.reshape(-1, 3), [regions])
    assert result.upper_bound == pytest.approx(expected.upper_bound, abs=result.gap + expected.gap)
    np.testing.assert_array_equal(result.labels[TRUTH == 1], LOGITS.argmax(axis=-1)[TRUTH == 1])
