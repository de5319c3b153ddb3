import numpy as np

from lsm_seg.refiner.prompted.cues import Seeds
from lsm_seg.refiner.prompted.perceptron import load_judges
from lsm_seg.refiner.prompted.refit import refitted
from lsm_seg.refiner.prompted.sketch import Sketch
from lsm_seg.training.prompted.training import train_judges
from tests.cutouts import things


def test_a_short_training_learns_and_its_weights_open_again(tmp_path):
    image, truth = things()
    disc = (truth == 1).view(np.uint8)
    train_judges([(image, disc)], load_judges().border, 4, 0, print).save(tmp_path / "weights.npz")

    witness = Sketch.blank(image).witness
    shares = witness.patches.means(disc.astype(np.float32))
    seeds = Seeds(np.arange(len(shares)) == witness.patches.at(np.array([[0.47, 0.31]])), shares < 0)
    logit = refitted(witness, load_judges(tmp_path / "weights.npz").patch, seeds, None)
    assert np.average((logit > 0) == (shares > 0.5), weights=witness.patches.area) > 0.95
