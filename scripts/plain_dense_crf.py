"""pydensecrf as its users run it, for the speed benchmark: plain_dense_crf.py IMAGE SCORES.npy LABELS.png"""

import sys

import numpy as np
from PIL import Image
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import unary_from_softmax


def dense_crf(image, energies):
    field = DenseCRF2D(image.shape[1], image.shape[0], len(energies))
    field.setUnaryEnergy(energies)
    field.addPairwiseGaussian(sxy=3, compat=3)
    field.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
    return field.inference(10)


def energies_of(probabilities):
    return np.ascontiguousarray(unary_from_softmax(np.moveaxis(probabilities, -1, 0), clip=1e-4))


if __name__ == "__main__":
    photo = np.array(Image.open(sys.argv[1]))
    labels = np.argmax(dense_crf(photo, energies_of(np.load(sys.argv[2]))), axis=0)
    Image.fromarray(labels.astype(np.uint8).reshape(photo.shape[:2])).save(sys.argv[3])
