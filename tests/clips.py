"""Generated clips: textured discs that move over a textured ground."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

SHAPE = 96, 144


def clip(count=8, objects=1, seed=0, shape=SHAPE, arrives=0):
    """(T, H, W, 3) frames and their (T, H, W) ids. The last object comes in frame `arrives`."""
    random, (rows, columns) = np.random.default_rng(seed), np.indices(shape)

    def texture(colour):
        grain = cv2.GaussianBlur(random.normal(0, 70, shape), (0, 0), 1.5)
        return np.clip(np.add(colour, grain[..., None]), 0, 255).astype(np.uint8)

    ground, *skins = map(texture, [(70, 120, 70), (220, 70, 50), (60, 80, 230)][: objects + 1])
    frames, truth = np.array([ground] * count), np.zeros((count, *shape), np.uint8)
    for at in range(count):
        step = 2 * (10 - abs(10 - at % 20))
        for number, skin in enumerate(skins[: objects - (at < arrives)], 1):
            inside = np.hypot(rows - 48, columns - (58 * number - 26) - step) < 22
            frames[at, inside], truth[at, inside] = np.roll(skin, step, 1)[inside], number
    return frames, truth


def flickering(truth, seed=0):
    """Each frame is shifted anew, and every third has lost its upper part."""
    random = np.random.default_rng(seed)
    rough = np.array([np.roll(each, random.integers(-3, 4, 2), (0, 1)) for each in truth])
    rough[1::3, :46] = 0
    return rough


def save(folder, arrays, name="{:05}.png"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for at, each in arrays.items() if isinstance(arrays, dict) else enumerate(arrays):
        Image.fromarray(each).save(Path(folder, name.format(at)))


def save_video(path, frames, codec="FFV1"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, frames.shape[2:0:-1])
    for frame in frames:
        writer.write(frame[..., ::-1])
    writer.release()


def masks_in(folder, count, name="{:05}.png"):
    return np.array([Image.open(Path(folder, name.format(at))) for at in range(count)])


def cells(count=6, side=5):
    """A grid of bright discs that drift, with scattered ids; each frame's mask has lost one of them."""
    random, (rows, columns) = np.random.default_rng(0), np.indices((32 * side,) * 2)
    ids = random.permutation(np.arange(1, 400))[: side**2].reshape(side, side)
    first = ids[rows // 32, columns // 32] * (np.hypot(rows % 32 - 14, columns % 32 - 12) < 10)
    picture = np.uint8(40 + 150 * (first > 0) + random.integers(30, size=first.shape))
    frames, truth = (np.array([np.roll(each, at, 1) for at in range(count)]) for each in (picture, first))
    return frames, truth, np.where(truth == ids.flat[: 4 * count : 4][:, None, None], 0, truth)
