import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from skimage import data

from lsm_seg._base.pretrained import choose_device
from lsm_seg.data.classes import MSRC_CLASSES
from lsm_seg.unaries import load_unary_model
from lsm_seg.unaries.dinov2 import load_backbone
from tests.scenes import refused, run
from tests.unaries.landscapes import landscape

TRAIN = "train dinov2 --images photos --truth masks --classes classes.csv --size 64"


@pytest.fixture(autouse=True)
def no_remembered_backbone():
    load_backbone.cache_clear()
    yield
    load_backbone.cache_clear()


@pytest.fixture
def torch():
    pytest.importorskip("transformers", reason="needs the dinov2 extra")
    return pytest.importorskip("torch", reason="needs the dinov2 extra")


@pytest.fixture
def tiny(torch, workspace):
    """A folder with a DINOv2 of one narrow block and random weights."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, image_size=56)
    Dinov2Model(config).save_pretrained("tiny")
    return workspace / "tiny"


def test_the_real_model_finds_a_cat_and_a_face_beside_it(torch, workspace):
    Image.fromarray(np.hstack([data.chelsea()[:, 75:375], data.astronaut()[:300, 75:375]])).save("both.png")
    run("unary both.png --unary dinov2")
    labels = np.load("out/both.unary.npy").argmax(axis=2)
    assert (labels[50:250, 50:250] == MSRC_CLASSES.names.index("cat")).mean() > 0.9
    assert (labels[90:150, 425:470] == MSRC_CLASSES.names.index("face")).mean() > 0.9


def test_a_head_is_trained_by_seed_on_a_backbone_that_may_then_move(tiny):
    for name, threads in (("a", 1), ("b", 2)):
        run(f"{TRAIN} --backbone tiny --threads {threads} -o {name}.npz")
    assert Path("a.npz").read_bytes() == Path("b.npz").read_bytes()
    image, labels = landscape(99)
    model = load_unary_model("a.npz", backbone=tiny.rename("moved"))
    assert (model.probabilities(image).argmax(axis=2) == labels).mean() > 0.85


def test_another_backbone_than_the_heads_is_refused(tiny):
    with refused("not the DINOv2 network that this model was trained on"):
        load_unary_model("dinov2", backbone=tiny).probabilities(landscape(0)[0])


def test_a_folder_without_the_network_is_refused_by_name(torch, workspace):
    message = run("unary photos/0.png --unary dinov2 --backbone masks", status=1).stderr
    assert "masks" in message and "DINOv2" in message


@pytest.mark.parametrize("command", ["unary photos/0.png --unary dinov2", f"{TRAIN} -o mine.npz"])
def test_without_the_extra_the_message_says_what_to_install(workspace, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install torch transformers" in run(command, status=1).stderr


@pytest.mark.parametrize("found", ["cuda", "mps", "cpu"])
def test_a_gpu_is_chosen_where_torch_finds_one(found):
    cuda, mps = (SimpleNamespace(is_available=lambda name=name: name == found) for name in ("cuda", "mps"))
    torch = SimpleNamespace(cuda=cuda, backends=SimpleNamespace(mps=mps), cpu=None, float32="float32")
    assert choose_device(torch) == (found, "float32")
