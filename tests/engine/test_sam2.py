"""SAM 2 itself: its published weights, on onnxruntime and on torch."""

import multiprocessing
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from skimage import data

from lsm_seg import InputError, cut_out
from lsm_seg._base.pretrained import normalised
from lsm_seg.sam2.network import Prompt, Sam2, box_points, load_sam2
from lsm_seg.sam2.runtimes import OnnxRuntime, TorchRuntime
from lsm_seg.sam2.weights import DEFAULT_BACKBONE, GRAPHS, Weights
from tests.scenes import iou, run

ROWS, COLUMNS = np.indices((150, 200))
DISC = np.hypot(ROWS - 75, COLUMNS - 100) < 60
PICTURE = np.where(DISC[..., None], data.coffee()[::2, ::2][:150, 50:250], data.grass()[:150, :200, None])
BITTEN = DISC & (np.hypot(ROWS - 75, COLUMNS - 150) > 36)
BOX = Prompt(box_points(np.array([[0.1, 0.2], [0.9, 0.8]])))
WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, transformers=None); import lsm_seg.__main__"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PICTURE).save("p.png")
    Image.fromarray(np.uint8(BITTEN)).save("mask.png")


@pytest.fixture(scope="module")
def weights():
    try:
        return Weights.of(DEFAULT_BACKBONE)
    except InputError as error:
        pytest.skip(str(error))


def answer(network, prompts=(BOX,), shape=(224, 288)):
    return network.decode(network.encode(PICTURE, shape), prompts)


def test_a_bitten_disc_is_mended_without_torch(weights):
    command = "infer p.png --unary mask.png --model sam2 --outputs labels --no-cache"
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *command.split()], check=True)
    assert iou(BITTEN, DISC) < 0.8 and iou(np.asarray(Image.open("out/p.labels.png")) > 0, DISC) > 0.95


def test_a_box_around_a_cup_and_saucer_gives_both(weights):
    labels = cut_out(data.coffee(), box=(74, 15, 482, 392), model="sam2").labels
    assert labels[140, 290] and labels[330, 200] and not labels[30, 100] and not labels[380, 470]


def test_onnxruntime_and_torch_agree(weights):
    pytest.importorskip("transformers", reason="needs the sam2 extra")
    hint = np.random.default_rng(0).normal(0, 4, (56, 72))
    prompts = [BOX, Prompt([(0.5, 0.5, 1)]), Prompt([*BOX.points, (0.3, 0.4, 0)], hint)]
    ours, theirs = (
        answer(Sam2(each), prompts) for each in (OnnxRuntime(weights, 1), TorchRuntime(weights, "cpu"))
    )
    assert np.ptp(ours.logits) > 10 and np.abs(ours.logits - theirs.logits).max() < 0.05
    assert np.allclose(ours.confidence, theirs.confidence, atol=1e-3)


def test_the_shipped_graphs_are_the_scripts():
    pytest.importorskip("onnx", reason="needs the torch extra")
    from sam2_graphs import SIZES, decoder, encoder

    graphs = {f"encoder-{sum(size.blocks)}": encoder(size) for size in SIZES} | {"decoder": decoder()}
    shipped = {path.stem: path.read_bytes() for path in GRAPHS.iterdir()}
    assert shipped == {name: graph.SerializeToString() for name, graph in graphs.items()}


@pytest.mark.parametrize("precision", [np.float16, ml_dtypes.bfloat16])
def test_a_checkpoint_in_half_precision_gives_the_same_mask(weights, precision):
    Path("half").mkdir()
    save_file(
        {name: each.astype(precision) for name, each in weights.tensors().items()}, "half/model.safetensors"
    )
    half = Weights.of("half")
    masks = [answer(load_sam2(each)).logits[0, 0] > 0 for each in (half, weights)]
    assert iou(*masks) > 0.99 and half.digest != weights.digest and half.revision is None


def mask_area(weights):
    return np.count_nonzero(answer(load_sam2(weights)).logits > 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_what_its_parent_has_loaded(weights):
    wanted = mask_area(weights)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(mask_area, [weights]).get(60) == wanted


@pytest.mark.parametrize("shape", [(2000, 100), (100, 2000), (2000, 2000)])
def test_a_side_that_shrinks_is_antialiased(shape):
    stripes = np.uint8(255 * (np.indices((*shape, 3))[np.argmax(shape)] % 2))
    shown = Sam2(SimpleNamespace(encode=lambda pixels: [pixels] * 3)).encode(stripes, (224, 224))["fine"][0]
    assert np.abs(shown - normalised(np.full((1, 1, 3), 127.5))).max() < 0.3


@pytest.fixture
def hub(monkeypatch):
    """Nothing is stored, and nothing can be fetched. It lists what was asked for."""
    asked = []

    def download(name, file, revision):
        asked.append((name, revision))
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return asked


@pytest.mark.parametrize(
    "typed", ["weights/tinny", "./tiny", "/no/such/folder", "tiny", "a/b/c", "p.png", "weights"]
)
def test_a_mistyped_folder_is_not_sent_to_the_hub(hub, typed):
    Path("weights").mkdir()
    assert typed in run(f"infer p.png --unary mask.png --model sam2 --backbone {typed}", status=1).stderr
    assert not hub


def test_weights_that_cannot_be_fetched_are_asked_for_once_and_named(hub):
    Image.fromarray(PICTURE).save("q.png")
    large = "facebook/sam2.1-hiera-large"
    error = run(f"infer p.png q.png --unary mask.png --model sam2 --backbone {large}", status=1).stderr
    assert f"hf download {large}" in error and "tiny" not in error
    assert [(name, len(revision)) for name, revision in hub] == [(large, 40)]
