import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, logit

import lsm_seg
from tests.released.cases import FILES
from tests.scenes import run, save_scenes, scene

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")

from lsm_seg.refiner.features import LOGIT_UNIT, TRUSTED  # noqa: E402
from lsm_seg.refiner.network import AS_TRAINED, load_network  # noqa: E402
from lsm_seg.training.boundary import training  # noqa: E402
from lsm_seg.training.boundary.architecture import UNet  # noqa: E402
from lsm_seg.training.boundary.samples import TrainingSamples  # noqa: E402
from lsm_seg.training.loop import Trainer  # noqa: E402

TRAIN = "train refiner --images photos --truth masks --steps 2 --threads 1"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    save_scenes(tmp_path, 2)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "_BATCH", 2)
    torch.set_num_threads(1)  # Its threads spin while they wait for a core that another test has.


def test_the_network_in_8_bits_gives_nearly_what_torch_does_with_the_trained_one():
    network, samples = UNet.from_onnx(AS_TRAINED.read_bytes()), TrainingSamples([], 5)
    for inputs in (samples[at].inputs for at in range(6)):
        expected = network(torch.from_numpy(inputs)[None])[0].detach().numpy()
        expected[0] += inputs[TRUSTED]
        errors = np.abs(expit(load_network()(inputs)) - expit(expected * LOGIT_UNIT))
        assert errors.mean() < 0.02 and np.quantile(errors, 0.99) < 0.1


def test_the_loss_sees_nearly_the_solvers_own_marginals():
    random = np.random.default_rng(0)
    odds, down, right = random.normal(0, 2, (6, 7)), random.random((5, 7)) / 2, random.random((6, 6)) / 2
    numbers = np.arange(42).reshape(6, 7)
    edges = np.c_[
        np.r_[numbers[:-1].flat, numbers[:, :-1].flat], np.r_[numbers[1:].flat, numbers[:, 1:].flat]
    ]
    term = lsm_seg.Potts(edges, np.r_[down.flat, right.flat])
    solved = logit(lsm_seg.solve(np.c_[odds.ravel(), np.zeros(42)], term, tol=1e-7).marginals[:, 1])
    unrolled = (
        training.potts_logits(*(torch.from_numpy(each)[None] for each in (odds, down, right))).numpy().ravel()
    )
    assert np.abs(unrolled - solved).mean() < 0.1 * np.abs(odds.ravel() - solved).mean()


def test_the_loss_falls():
    samples = [TrainingSamples([], 0)[number] for number in range(2)]
    batch = [torch.from_numpy(np.stack(part)) for part in zip(*samples, strict=True)]
    torch.manual_seed(0)
    network = UNet([8] * 5)
    before = training.batch_loss(network, batch, solving=False)[1]
    Trainer(network, 15).fit(lambda _: training.batch_loss(network, batch, False)[0], 20, Path("run.npz"), {})
    assert training.batch_loss(network, batch, solving=False)[1] < 0.95 * before


def test_a_checkpoint_of_format_1_is_taken_up_and_its_network_serves_as_a_start(monkeypatch):
    monkeypatch.setattr(training, "WIDTHS", (6,) * 5)
    checkpoint = shutil.copy(FILES / "network" / "stopped.checkpoint.npz", "mine.checkpoint.npz")
    stored = dict(np.load(checkpoint))
    command = f"train refiner --images {FILES / 'photos'} --truth {FILES / 'truth'} --steps 2 -o mine.yaml"
    assert "Going on" in run(f"{command} --start random").output
    for path in (Path("mine.onnx"), FILES / "network" / "mine.onnx"):
        found = UNet.from_onnx(path.read_bytes())["up2"].weight.detach().numpy()
        assert np.corrcoef(found.ravel(), stored["weight/up2"].ravel())[0, 1] > 0.9
    assert b"site-packages" not in Path("mine.onnx").read_bytes()


def test_a_stopped_run_goes_on_to_the_same_network_which_a_model_file_names(monkeypatch):
    run(f"{TRAIN} --unary scores -o whole/mine.yaml")
    batch_loss = training.batch_loss

    def stop_at_the_second(network, batch, solving):
        if solving:
            raise KeyboardInterrupt
        return batch_loss(network, batch, solving)

    with monkeypatch.context() as patch:
        patch.setattr(training, "batch_loss", stop_at_the_second)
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
