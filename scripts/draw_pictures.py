"""Draw the manual's pictures from scikit-image's public-domain and CC0 photographs.

    python scripts/draw_pictures.py [NAME...]

It needs the dinov2 and test extras, and chromium and its driver on PATH.
"""

import io
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from skimage import data
from skimage.segmentation import mark_boundaries

import lsm_seg
from lsm_seg.cli.window import CutWindow
from lsm_seg.training.synthetic_scenes import free_photographs, generate_scene

FOLDER = Path(__file__).parents[1] / "docs" / "pictures"
CUP = (78, 14, 482, 390)
BOXES = {"coffee": CUP, "astronaut": (18, 14, 366, 512), "camera": (0, 62, 330, 512)}


def side_by_side(name, tiles, width=3.0):
    height = width * len(first := next(iter(tiles.values()))) / first.shape[1]
    figure, axes = plt.subplots(
        1, len(tiles), figsize=(width * len(tiles), height + 0.35), layout="constrained"
    )
    for axis, (title, tile) in zip(np.ravel(axes), tiles.items(), strict=True):
        axis.imshow(tile, cmap="gray")
        axis.set_title(title, fontsize=12)
        axis.set_axis_off()
    figure.savefig(FOLDER / f"{name}.jpg", dpi=110, pil_kwargs={"quality": 88})


def on_blue(image, inside):
    return np.where(inside[..., None], image, np.uint8(0.15 * image + (25, 85, 170)))


def mending():
    image, network = data.astronaut(), lsm_seg.load_unary_model("dinov2")
    person = network.probabilities(image)[
        ..., [network.classes.names.index(each) for each in ("face", "body")]
    ].sum(-1)
    result = lsm_seg.segment(image, person.clip(0, 1))
    masks = {"A network's mask": person > 0.5, "After lsm-seg": result.labels > 0}
    tiles = {title: on_blue(image, mask) for title, mask in masks.items()}
    side_by_side("mending", {"Image": image, **tiles, "Entropy": result.entropy})


def video():
    """A generated clip: the cup slides over gravel, and each frame's mask is spoilt anew."""
    random, cup, ground = np.random.default_rng(1), data.coffee(), np.dstack([data.gravel()[:400]] * 3)
    inside, places = lsm_seg.cut_out(cup, box=CUP).labels > 0, np.indices((400, 640))
    ground, frames, masks = np.tile(ground, (1, 2, 1)), [], []
    for at in range(12):
        own, shown = (np.roll(np.insert(each, [600] * 40, 0, 1), 12 * at, 1) for each in (inside, cup))
        frames.append(np.where(own[..., None], shown, ground[:, 2 * at : 2 * at + 640]))
        spot = np.hypot(*(places - random.uniform((60, 150), (340, 520))[:, None, None])) < 70
        masks.append(np.roll(own, random.integers(-4, 5, 2), (0, 1)) ^ spot)
    found = {"Given": masks, "After lsm-seg": lsm_seg.segment_video(frames, masks).labels > 0}
    rows = [np.hstack([on_blue(frames[at], each[at]) for at in range(4, 8)]) for each in found.values()]
    side_by_side("video", {"Four frames as given, and after lsm-seg": np.vstack(rows)}, width=11)


def cutout():
    image = data.coffee()
    boxed = image.copy()
    boxed[CUP[1] : CUP[3], CUP[0] : CUP[2]] = (255, 230, 0)
    inner = np.s_[CUP[1] + 3 : CUP[3] - 3, CUP[0] + 3 : CUP[2] - 3]
    boxed[inner] = image[inner]
    result = lsm_seg.cut_out(image, CUP)
    side_by_side(
        "cutout", {"A box": boxed, "The cut-out": np.asarray(result.cutout()), "Entropy": result.entropy}, 3.6
    )


def window():
    cutter = lsm_seg.Cutter(data.astronaut())
    cutter.add(box=BOXES["astronaut"], points=[(150, 380), (340, 450)], point_labels=[1, 0])
    figure = plt.figure(figsize=(10, 6))
    CutWindow(figure, cutter, "astronaut.png", str)
    figure.savefig(FOLDER / "window.jpg", dpi=90, pil_kwargs={"quality": 88})


def layers():
    """After Figure 1.1 of Zhang (2015)."""
    image = np.asarray(Image.fromarray(data.astronaut()).reduce(2))
    network, tiles = lsm_seg.load_unary_model("dinov2"), {"Image": image}
    for spatial, colour, size in ((7, 4, 500), (7, 10, 100)):
        regions = lsm_seg.mean_shift(image, spatial, colour, size)
        tiles[f"Mean shift ({spatial}, {colour}, {size})"] = mark_boundaries(image, regions)
    result = lsm_seg.segment(image, network.probabilities(image), model="2-layer")
    tiles |= {"Labels": np.uint8(network.classes.colours)[result.labels], "Entropy": result.entropy}
    side_by_side("layers", tiles, 2.4)


def command(line):
    subprocess.run([sys.executable, "-m", "lsm_seg", *line.split()], check=True)


def save(folder, name, pixels):
    Path(folder).mkdir(exist_ok=True)
    Image.fromarray(pixels).save(f"{folder}/{name}.png")


def blocky(mask, step):
    return np.uint8(mask[::step, ::step]).repeat(step, 0).repeat(step, 1)[: len(mask), : mask.shape[1]]


def screenshot(page, name, height):
    launch = runpy.run_path(FOLDER.parents[1] / "tests/browsers.py")["launch"]
    with launch("chromium") as browser:
        size = {"width": 1100, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get(Path(page).absolute().as_uri())
        time.sleep(1)
        picture = Image.open(io.BytesIO(browser.get_screenshot_as_png()))
    picture.convert("RGB").save(FOLDER / f"{name}.jpg", quality=85)


def review():
    for name, box in BOXES.items():
        image = getattr(data, name)()
        save("photos", name, image)
        save("masks", name, blocky(lsm_seg.cut_out(image, box).labels, 18))
    command("infer photos --unary masks --outputs labels -o reviewed")
    screenshot("reviewed/review.html", "review", 720)


def report():
    for number in range(8):
        image, labels = generate_scene(np.random.default_rng(number), free_photographs())
        save("scenes", number, image)
        save("truth", number, np.uint8(labels > 0))
        save("rough", number, blocky(labels > 0, 5))
    command("evaluate --images scenes --truth truth --unary rough --model unary,pair,auto -o report")
    screenshot("report/report.html", "report", 900)


if __name__ == "__main__":
    plt.switch_backend("agg")
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for draw in (mending, video, cutout, window, layers, review, report):
            if draw.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                draw()
        os.chdir(FOLDER)
