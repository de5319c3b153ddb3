from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import logit

import lsm_seg
from tests.scenes import run, save_scenes, scene

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")

from lsm_seg.refiner.features import CHANNELS, LOGIT_UNIT  # noqa: E402
from lsm_seg.refiner.network import SHIPPED, load_network  # noqa: E402
from lsm_seg.training.boundary import training  # noqa: E402
from lsm_seg.training.boundary.architecture import first_weights, forward, weights_in  # noqa: E402
from lsm_seg.training.boundary.learner import Learner, potts_logits  # noqa: E402
from lsm_seg.training.boundary.samples import TrainingSamples  # noqa: E402

TRAIN = "train refiner --images photos --truth masks --steps 2 --threads 1"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    save_scenes(tmp_path, 2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "_BATCH", 2)
    torch.set_num_threads(1)  # Its threads spin while they wait for a core that another test has.


def test_onnxruntime_gives_what_torch_does():
    inputs = np.random.default_rng(0).normal(size=(CHANNELS, 32, 48)).astype(np.float32)
    expected = forward(weights_in(SHIPPED.read_bytes()), torch.from_numpy(inputs)[None])[0].numpy()
    assert np.allclose(load_network()(inputs)[1:], expected[1:] * LOGIT_UNIT, atol=2e-3)


def test_the_loss_sees_nearly_the_solvers_own_marginals():
    random = np.random.default_rng(0)
    odds, down, right = random.normal(0, 2, (6, 7)), random.random((5, 7)) / 2, random.random((6, 6)) / 2
    numbers = np.arange(42).reshape(6, 7)
    edges = np.c_[
        np.r_[numbers[:-1].flat, numbers[:, :-1].flat], np.r_[numbers[1:].flat, numbers[:, 1:].flat]
    ]
    term = lsm_seg.Potts(edges, np.r_[down.flat, right.flat])
    solved = logit(lsm_seg.solve(np.c_[odds.ravel(), np.zeros(42)], term, tol=1e-7).marginals[:, 1])
    unrolled = potts_logits(*(torch.from_numpy(each)[None] for each in (odds, down, right))).numpy().ravel()
    assert np.abs(unrolled - solved).mean() < 0.1 * np.abs(odds.ravel() - solved).mean()


def test_the_loss_falls():
    samples = [TrainingSamples([], 0)[number] for number in range(2)]
    learner = Learner(first_weights(0), torch.device("cpu"), rate=5)
    losses = [learner.learn(samples, step, 15) for step in range(1, 16)]
    assert losses[-1] < 0.95 * losses[0]


def test_a_stopped_run_goes_on_to_the_same_network_which_a_model_file_names(monkeypatch):
    run(f"{TRAIN} --unary scores -o whole/mine.yaml")
    learn = Learner.learn

    def stop_at_the_second(self, samples, step, steps):
        if step == 2:
            raise KeyboardInterrupt
        return learn(self, samples, step, steps)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", stop_at_the_second)
        run(f"{TRAIN} --unary scores", status=1)
    assert "other images, start or seed" in run(f"{TRAIN} --unary scores --seed 1", status=1).output
    assert "Going on" in run(f"{TRAIN} --unary scores").output
    assert Path("out/refiner.onnx").read_bytes() == Path("whole/mine.onnx").read_bytes()
    assert not list(Path("out").glob("*.npz"))

    image, _, logits = scene()
    mine, shipped = (lsm_seg.segment(image, logits, model=model) for model in ("whole/mine.yaml", "auto"))
    assert mine.chosen["network"] != shipped.chosen["network"]
    assert (mine.labels == shipped.labels).mean() > 0.98


def test_it_learns_from_rough_masks_and_from_random_weights():
    assert "Wrote" in run(f"{TRAIN} --unary masks --start random").output
    assert "ECSSD" not in load_network("out/refiner.onnx").notes["trained_on"]


def test_what_cannot_be_learned_from_is_refused():
    assert "does not apply" in run(f"{TRAIN} --size 64", status=1).output
    assert "does not apply" in run("train texton --steps 3 -o x.npz", status=1).output
    Path("mine.yaml").write_text("my own")
    run(f"{TRAIN} -o mine.yaml", status=1)
    assert Path("mine.yaml").read_text() == "my own"
    for path in Path("masks").iterdir():
        Image.new("L", (64, 48)).save(path)
    assert "no outline" in run(TRAIN, status=1).output
