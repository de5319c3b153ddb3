import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from lsm_seg.data.classes import Classes
from lsm_seg.data.decoded import Decoded
from lsm_seg.data.energies import given_energy
from lsm_seg.data.interpret.score_rules import interpret_scores
from lsm_seg.data.scores import ScoreOptions
from tests.scenes import refused

SHAPE = (12, 20)
LOGITS = 3 * np.random.default_rng(0).normal(size=(*SHAPE, 5))
P = softmax(LOGITS, axis=-1)


def floored(probabilities):
    raised = np.maximum(probabilities, 1e-4)
    return raised / raised.sum(axis=-1, keepdims=True)


def array_scores(values, shape, options):
    return interpret_scores(Decoded.of(values, "the scores"), shape, options)


def believed(values, shape=SHAPE, **options):
    """The probabilities that inference would start from."""
    energy = given_energy(array_scores(values, shape, ScoreOptions(**options)))
    assert energy.flags.c_contiguous and energy.dtype in (np.float32, np.float64)
    return softmax(-energy, axis=-1)


@pytest.mark.parametrize(
    ("values", "words", "tolerance"),
    [
        (P, "probabilities", 1e-6),
        (P.astype(">f4"), "probabilities", 1e-6),
        (P.astype(np.longdouble), "probabilities", 1e-6),
        (P.astype(np.float16), "probabilities", 1e-3),
        (np.rint(P * 255).astype(np.uint8), "probabilities", 0.01),
        ((P * 255).astype(np.uint8), "probabilities", 0.02),
        ((P * 65535).astype(np.uint16), "probabilities", 1e-4),
        (-P, "negated probabilities", 1e-6),
        (LOGITS, "logits", 1e-6),
        (LOGITS - 100, "logits", 1e-6),
        (LOGITS.transpose(2, 0, 1)[:, None], "logits", 1e-6),
        (np.rint(P * 100).astype(int), "percentages", 0.02),
        (LOGITS + np.linspace(-500, 500, 20)[:, None], "logits", 1e-6),
        (log_softmax(LOGITS, axis=-1), "log-probabilities", 1e-6),
        (-log_softmax(LOGITS, axis=-1), "negative log-probabilities", 5e-4),
        (P.transpose(2, 0, 1), "probabilities", 1e-6),
        (P.transpose(2, 0, 1)[None], "probabilities", 1e-6),
        (P[None], "probabilities", 1e-6),
        (P.reshape(-1, 5).T, "probabilities", 1e-6),
        (np.repeat(P, 2, axis=1)[:, ::2], "probabilities", 1e-6),
    ],
)
def test_every_form_of_the_same_scores(values, words, tolerance):
    before = values.copy()
    assert array_scores(values, SHAPE, ScoreOptions()).description == words
    np.testing.assert_allclose(believed(values), floored(P), atol=tolerance)
    np.testing.assert_array_equal(values, before)


def test_probabilities_are_floored_and_energies_are_not():
    certain = np.eye(2)[np.zeros(SHAPE, int)]
    np.testing.assert_allclose(
        given_energy(array_scores(certain, SHAPE, ScoreOptions("probability")))[0, 0],
        -np.log([1 / 1.0001, 1e-4 / 1.0001]),
        atol=1e-6,
    )
    costs = np.where(certain, 50.0, np.inf)
    np.testing.assert_array_equal(
        given_energy(array_scores(costs, SHAPE, ScoreOptions("energy"))), costs, strict=True
    )


@pytest.mark.parametrize("values", [LOGITS + 100, expit(LOGITS)])
def test_positive_scores_that_do_not_sum_need_the_option(values):
    with refused("`kind="):
        believed(values)


def test_the_option_settles_the_direction():
    np.testing.assert_array_equal(believed(LOGITS + 100, kind="logit").argmax(-1), LOGITS.argmax(-1))
    np.testing.assert_array_equal(believed(LOGITS + 100, kind="energy").argmax(-1), LOGITS.argmin(-1))


@pytest.mark.parametrize("form", [expit, lambda x: x, lambda x: expit(x)[None, None], lambda x: x[..., None]])
def test_one_channel_means_two_classes(form):
    np.testing.assert_allclose(believed(form(LOGITS[..., 0]))[..., 1], expit(LOGITS[..., 0]), atol=2e-4)


@pytest.mark.parametrize("shape", [(48, 80), (45, 77), (96, 160)])
def test_coarse_tensors_are_upsampled_as_torch_does(shape):
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS.transpose(2, 0, 1)[None]).bfloat16().requires_grad_()
    expected = torch.nn.functional.interpolate(logits.detach().float(), shape, mode="bilinear").softmax(1)
    np.testing.assert_allclose(
        believed(logits, shape), floored(expected[0].permute(1, 2, 0).numpy()), atol=1e-4
    )


def test_a_coarse_forbidden_label_stays_forbidden():
    costs = np.ones((2, 2, 3))
    costs[0, 0, 1] = np.inf
    energy = given_energy(array_scores(costs, (8, 8), ScoreOptions("energy", "hwc")))
    np.testing.assert_array_equal(energy, costs.repeat(4, 0).repeat(4, 1))


@pytest.mark.parametrize(
    ("values", "shape", "message", "layout"),
    [
        (P.transpose(1, 0, 2), SHAPE, 'swapped.*layout="whc"', "whc"),
        (P.T, SHAPE, 'swapped.*layout="cwh"', "cwh"),
        (P.T, (48, 80), 'swapped.*layout="cwh"', "cwh"),
        (P[:5, :5], (5, 5), "which axis.*layout=.hwc.*chw", "hwc"),
        (P, (13, 20), "does not fit.*`fit=", "hwc"),
        (P, (100, 100), "does not fit.*`fit=", "hwc"),
    ],
)
def test_a_doubtful_shape_names_the_option_that_settles_it(values, shape, message, layout):
    with refused(message):
        believed(values, shape)
    settled = believed(values, shape, layout=layout)
    assert settled.shape == (*shape, 5)
    np.testing.assert_allclose(settled[0, 0], floored(P)[0, 0], atol=1e-6)


def spoilt(value, where=(3, 4, 1)):
    values = LOGITS.copy()
    values[where] = value
    return values


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (spoilt(np.inf), {"kind": "logit"}, r"\+inf"),
        (spoilt(-np.inf), {"kind": "energy"}, "-inf"),
        (spoilt(np.inf, (3, 4)), {"kind": "energy"}, r"no label .* \(3, 4\)"),
        (LOGITS, {"kind": "probability"}, "not probabilities"),
        (LOGITS, {"kind": "cost"}, "one of"),
        (LOGITS, {"kind": "labels"}, "5 channels"),
        (LOGITS, {"layout": "xyz"}, "`layout`"),
        (LOGITS, {"classes": Classes.numbered(4)}, "5 classes, but 4"),
        (np.stack([P, P]), {}, "one image's scores at a time"),
        (P.astype(complex), {}, "real numbers"),
    ],
)
def test_bad_scores(values, options, message):
    with refused(message):
        believed(values, **options)


def test_a_mask_painted_in_pure_colours_is_not_taken_for_probabilities():
    labels = LOGITS.argmax(-1) % 3
    painted = np.array([[0, 0, 0], [0, 0, 255], [255, 0, 0]], np.uint8)[labels]
    with refused("kind=.*labels"):
        believed(painted)
    np.testing.assert_array_equal(believed(painted, kind="labels").argmax(-1), labels)
    np.testing.assert_array_equal(believed(255 * np.eye(3, dtype=np.uint8)[labels]).argmax(-1), labels)


def test_rounded_logits_are_not_labels_but_a_mask_with_a_negative_void_is():
    rounded = np.rint(LOGITS[..., 0]).astype(np.int8)
    np.testing.assert_allclose(believed(rounded)[..., 1], expit(rounded), atol=2e-3)
    assert believed(np.where(rounded < 0, -100, rounded % 3), unknown=(-100,)).shape[-1] == 3


def test_a_volumes_scores_may_be_coarse_within_its_slices_only():
    assert believed(np.stack([P] * 7).transpose(3, 0, 1, 2)[None], (7, 24, 40)).shape == (7, 24, 40, 5)
