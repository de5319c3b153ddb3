import numpy as np
import pytest
from object_network.crops import Crops, TrainingSet
from object_network.samples import Episode, Seen

from lsm_seg.refiner.network import OBJECT_WEIGHTS, object_network
from lsm_seg.refiner.object_inputs import CHANNELS
from tests.scenes import save_scenes


def test_the_shipped_weights_are_small_and_name_their_sources():
    assert OBJECT_WEIGHTS.stat().st_size < 8e6
    assert all(name in object_network().notes["trained_on"] for name in ("mobilenetv4", "Apache", "DUTS"))


@pytest.mark.parametrize("salient", [True, False])
def test_prompts_tell_the_truth_and_rough_masks_resemble_it(tmp_path, salient):
    save_scenes(tmp_path, 2)
    files = list(zip(*(sorted((tmp_path / name).iterdir()) for name in ("photos", "masks")), strict=True))
    crops = Crops([TrainingSet(files, 1, salient)])
    random, agreement = np.random.default_rng(0), []
    for _ in range(40):
        episode = Episode(crop := crops.draw(random, 64))
        for _ in range(3):
            inputs, logit = episode.mask(random)
            assert inputs.shape == (32, 32, CHANNELS) and np.isfinite(inputs).all()
            agreement.append(np.mean((logit > 0) == crop.truth))
            inputs, _ = episode.prompts(random)
            cells = crop.truth.reshape(32, 2, 32, 2).mean(axis=(1, 3))
            assert (cells[inputs[..., 3] == 4] < 1).all() and (cells[inputs[..., 4] == 4] > 0).all()
            features = [random.standard_normal((n, n, 8), np.float32) for n in (16, 8, 4)]
            episode.seen = Seen(logit, logit, features)
    assert 0.8 < np.mean(agreement) < 0.995
