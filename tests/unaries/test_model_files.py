import json
from pathlib import Path

import numpy as np
import pytest

from lsm_seg import unaries
from lsm_seg.unaries import is_unary_model, load_unary_model
from lsm_seg.unaries.model_file import save_unary_model
from tests.scenes import refused, run
from tests.unaries.landscapes import landscape

SHIPPED = Path(unaries.__file__).parent / "weights" / "texton.npz"
HEADER = "lsm_seg_unary_model"


def rewritten(path, header=None, **changes):
    """The shipped model with other arrays, or without those given as None."""
    with np.load(SHIPPED) as archive:
        arrays = dict(archive) | changes
    text = json.dumps(json.loads(arrays[HEADER].tobytes()) | (header or {}))
    arrays[HEADER] = np.frombuffer(text.encode(), np.uint8)
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def test_a_saved_model_scores_as_before_under_any_name(tmp_path):
    model, image = load_unary_model("texton"), landscape(0)[0]
    with (tmp_path / "my.model").open("wb") as file:
        save_unary_model(model, file)
    copy = load_unary_model(tmp_path / "my.model")
    assert np.array_equal(copy.probabilities(image), model.probabilities(image))
    assert (copy.classes, copy.trained_on, copy.notice) == (model.classes, model.trained_on, model.notice)


def test_model_files_are_told_from_score_files(tmp_path):
    np.savez(tmp_path / "scores.npz", logits=np.zeros((4, 4, 2)))
    assert is_unary_model(SHIPPED)
    assert not any(map(is_unary_model, [tmp_path / "scores.npz", tmp_path, tmp_path / "absent", __file__]))


def test_the_temperature_softens_the_probabilities_and_changes_the_fingerprint(tmp_path):
    cold, warm = (load_unary_model(rewritten(tmp_path / "m.npz", {"temperature": t})) for t in (1, 2))
    image = landscape(0, (240, 320))[0]
    root = np.sqrt(cold.probabilities(image))
    np.testing.assert_allclose(warm.probabilities(image), root / root.sum(axis=2, keepdims=True), atol=1e-5)
    assert cold.fingerprint != warm.fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 2}}, "format 2; upgrade"),
        ({"header": {"kind": "forest"}}, "unknown kind 'forest'"),
        ({"regressions": np.array([np.nan])}, "not finite"),
        ({"regressions": None}, "cannot be read as a unary model"),
        ({"regressions": np.array([{}], object)}, "allow_pickle"),
    ],
)
def test_a_faulty_model_is_refused_by_name(tmp_path, changes, message):
    with refused(f"mine.npz: .*{message}"):
        load_unary_model(rewritten(tmp_path / "mine.npz", **changes))


@pytest.mark.parametrize("damage", [lambda raw: raw[:100_000], lambda raw: raw[:99_999] + raw[100_000:]])
def test_a_model_damaged_in_transit_is_one_line_of_error(workspace, damage):
    Path("mine.npz").write_bytes(damage(SHIPPED.read_bytes()))
    assert "mine.npz" in run("unary photos/0.png --unary mine.npz", status=1).stderr
    assert not Path("out/0.unary.npy").exists()
