import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab

from lsm_seg.data.classes import distinct_colours


def test_any_two_of_the_first_classes_can_be_told_apart():
    lab = rgb2lab(np.array(distinct_colours(32), np.uint8))
    assert deltaE_ciede2000(lab[:, None], lab[None])[~np.eye(32, dtype=bool)].min() > 15
    assert len(set(distinct_colours(255))) == 255
