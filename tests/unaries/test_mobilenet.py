import numpy as np
from scipy.ndimage import gaussian_filter

from lsm_seg.unaries import load_unary_model
from lsm_seg.unaries.mobilenet import _smooth
from tests.scenes import run
from tests.unaries.landscapes import landscape


def test_smoothing_is_a_gaussian_average_over_the_cells_that_exist():
    cells = np.random.default_rng(0).normal(size=(5, 8, 3)).astype(np.float32)
    sums, weights = (
        gaussian_filter(each, (1.5, 1.5, 0), mode="constant", truncate=8) for each in (cells, 1 + 0 * cells)
    )
    np.testing.assert_allclose(_smooth(cells, 1.5), sums / weights, atol=1e-5)


def test_it_learns_a_users_classes_and_from_so_few_images_marks_nothing_unknown(workspace):
    run("train mobilenet --images photos --truth masks --classes classes.csv --size 64 -o mine.npz")
    model = load_unary_model("mine.npz")
    image, truth = landscape(20)
    assert (model.probabilities(image).argmax(axis=2) == truth).mean() > 0.85
    assert model.least_logit is None and not model.unknown(image).any()
