"""Model files: what they refuse, and that they mean the energy that the manual says."""

import numpy as np
import pytest

import lsm_seg
from lsm_seg.models import dump_model, preset_names
from lsm_seg.models.loading import load_model
from tests.scenes import refused, scene

NAMES = ["sky", "grass", "box"]
IMAGE, TRUTH, LOGITS = scene(shape=(12, 16))
REGIONS = np.arange(12 * 16).reshape(1, 12, 16) // 37


@pytest.fixture
def write(tmp_path):
    def write(text, name="model.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def charge_of(path, **settings):
    """A result, and what its labelling costs beyond the unary energies."""
    result = lsm_seg.segment(IMAGE, -LOGITS, "energy", path, classes=NAMES, **settings)
    return result, result.energy + np.take_along_axis(LOGITS, result.labels[..., None], 2).sum(dtype=float)


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_survives_being_written_and_read(name, write):
    assert load_model(write(dump_model(load_model(name)))).model_dump() == load_model(name).model_dump()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("alpha: 1.5", "alpha"),
        ("alpha: 0", "alpha"),
        ("beta: -1", "beta"),
        ("beta: .nan", "beta"),
        ("betta: 3", "betta"),
        ("version: 2", "version"),
        ("layers: [{kind: watershed}]", "watershed"),
        ("layers: [{weight: -1}]", "weight"),
        ("layers: [{function: [0, 0, 1]}]", "not concave"),
        ("layers: [{function: [1, 0]}]", "must be 0"),
        ("layers: [{classes: {cow: {weight: 2}}}]", "names cow"),
        ("class_costs: {cow: 2}", "names cow"),
        ("{gamma: 1, tree: {nodes: [sky, grass]}}", "missing the classes box"),
        ("{gamma: 1, tree: {nodes: [sky, grass, box, cow]}}", "lack: cow"),
        ("{gamma: 1, tree: {nodes: [sky, grass, box, sky]}}", "repeats sky"),
        ("{gamma: 1, tree: {nodes: [sky, grass, box], lengths: {sea: 1}}}", "names sea"),
        ("tree: absent.yaml", "absent.yaml"),
        ("beta: [", "model.yaml"),
    ],
)
def test_a_bad_model_is_refused_by_name(text, cause, write):
    with refused(cause):
        charge_of(write(text))


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        ("{alpha: 0.5}", lambda k, n, _: (n - k) ** 0.5 - n**0.5),
        ("{function: pairs, weight: 2}", lambda k, n, _: 2 * k * (n - k) / n),
        ("{function: minority}", lambda k, n, _: min(k, n - k)),
        ("{function: [0, 0.5, 0.5]}", lambda k, n, _: min(k, n / 2)),
        (
            "{function: minority, classes: {grass: {function: pairs, weight: 3}}}",
            lambda k, n, label: 3 * k * (n - k) / n if label == 1 else min(k, n - k),
        ),
    ],
)
def test_a_layer_charges_its_function_of_each_count(layer, function, write):
    result, charge = charge_of(write(f"beta: 0.3\nlayers: [{layer}]"), superpixels=REGIONS)
    regions = [result.labels[REGIONS[0] == number] for number in np.unique(REGIONS)]
    counted = sum(function((own == label).sum(), own.size, label) for own in regions for label in range(3))
    assert charge == pytest.approx(0.3 * counted)


def test_a_border_costs_its_contrast_weight_times_the_path_in_the_tree(write):
    write("nodes: [{nature: [sky, grass]}, box]\nlengths: {nature: 2, sky: 0.25}", "tree.yaml")
    result, charge = charge_of(write("gamma: 0.2\ntheta: 3\ntree: tree.yaml"))
    distance = np.array([[0, 0.75, 2.75], [0.75, 0, 3], [2.75, 3, 0]])
    expected = 0
    for image, labels in ((IMAGE / 255, result.labels), (IMAGE.swapaxes(0, 1) / 255, result.labels.T)):
        contrast = (np.diff(image, axis=0) ** 2).sum(axis=2)
        expected += (0.2 * np.exp(-3 * contrast) * distance[labels[:-1], labels[1:]]).sum()
    assert charge == pytest.approx(expected)
    assert result.node_marginals["nature"] == pytest.approx(1 - result.marginals[..., 2], abs=1e-6)


def test_a_star_is_potts(write):
    star, _ = charge_of(write("gamma: 1\ntree: {nodes: [box, sky, grass]}"))
    assert np.array_equal(star.marginals, charge_of("pair")[0].marginals)


def test_label_costs_are_paid_once_and_can_drive_a_class_out(write):
    result, charge = charge_of(write("label_cost: 2\nclass_costs: {box: 1000}"))
    assert np.unique(result.labels).tolist() == [0, 1]
    assert charge == pytest.approx(4)
