"""A user's training set in small: sky over grass with a red box, each placed anew in every picture."""

import numpy as np
from PIL import Image

NAMES = ("sky", "grass", "box")
PAINTS = np.array([[0, 255, 255], [255, 255, 0], [255, 0, 255]], np.uint8)
VALUES = np.array([3, 10, 200], np.uint8)
CLASS_FILE = "name,colour,value\nsky,#00ffff,3\ngrass,#ffff00,10\nbox,#ff00ff,200\n"


def landscape(seed, shape=(48, 64)):
    """An image and its labels."""
    random = np.random.default_rng(seed)
    height, width = shape
    labels = np.zeros(shape, np.uint8)
    labels[int(height * random.uniform(0.35, 0.65)) :] = 1
    top, left = (random.uniform(0.05, 0.55, 2) * shape).astype(int)
    labels[top : top + 2 * height // 5, left : left + 2 * width // 5] = 2
    colours = np.array([[90, 140, 230], [40, 160, 50], [210, 40, 30]]) + random.integers(-8, 9, (3, 3))
    return (colours[labels] + random.integers(-12, 13, (*shape, 3))).astype(np.uint8), labels


def save(path, pixels):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


def save_landscapes(folder, count, codes=PAINTS):
    """photos/N.png, masks/N.png with each class as its entry of `codes`, and classes.csv."""
    for number in range(count):
        image, labels = landscape(number)
        save(folder / "photos" / f"{number}.png", image)
        save(folder / "masks" / f"{number}.png", codes[labels])
    (folder / "classes.csv").write_text(CLASS_FILE)
