"""The panel: image, superpixels, input, result, changed pixels and entropy side by side, over a legend."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lsm_seg.data.classes import VOID, Classes, Colour, distinct_colours
from lsm_seg.data.prompts import Prompts
from lsm_seg.data.raster import as_rgb
from lsm_seg.data.windows import nearest_cells, sampled
from lsm_seg.engine.result.prediction import Prediction, preview_index

_LEAST_WIDTH, _MARGIN, _LINE, _SWATCH = 160, 10, 24, 14
_MOST_LEGEND_ENTRIES = 30
_TINT = 0.55
_UNMARKED, _UNKNOWN, _CHANGED = (215, 215, 215), (255, 235, 0), (230, 0, 90)
BOX_COLOUR, MARK_COLOURS = (255, 230, 0), ((255, 60, 60), (40, 230, 90))


def entropy_levels(entropy: np.ndarray, most: float) -> np.ndarray:
    """Grey levels on the scale of all entropy pictures: 0 is black and the `most`, log L, is white."""
    return np.rint(np.minimum(entropy * (255 / most), 255)).astype(np.uint8)


def draw_panel(prediction: Prediction) -> Image.Image:
    """Shows the layer of fewest regions, and a volume's middle slice. What the model lacks is left out."""
    (image, before, after), classes = prediction.preview, prediction.classes
    index = preview_index(image.shape)
    plane = tuple(int(along[0]) for along in index[:-2])

    def shown(array: np.ndarray) -> np.ndarray:
        return sampled(array[plane], index[-2:])

    photo = as_rgb(shown(image.pixels), image.reading)
    labels, given = shown(after), shown(before)
    if (unknown := prediction.unknown) is not None:
        labels = np.where(unknown[nearest_cells(unknown.shape, labels.shape)], len(classes), labels)
    colours = drawn_colours(classes)
    tiles = {"image": photo}
    if len(layers := prediction.layers):
        coarsest = min(map(shown, layers), key=lambda regions: len(np.unique(regions)))
        tiles["superpixels" if len(layers) == 1 else f"superpixels, 1 of {len(layers)}"] = _regions(
            photo, coarsest
        )
    tiles["input"], tiles["result"] = (_tinted(photo, colours.take(each, axis=0)) for each in (given, labels))
    if prompts := prediction.sample.prompts:
        tiles["input"] = draw_prompts(photo.copy() if prompts.mask is None else tiles["input"], prompts)
    if prediction.changed is not None:
        changed = (after[plane] != before[plane]) & (before[plane] != VOID)
        tiles[f"changed, {prediction.changed:.2%}"] = highlighted(photo, {_CHANGED: changed})
    if prediction.entropy is not None:
        tiles["entropy"] = entropy_levels(
            shown(prediction.shown(prediction.entropy)), prediction.most_entropy
        )

    areas = np.bincount(np.concatenate([given[given != VOID], labels.ravel()]))
    listed = [label for label in np.argsort(-areas, kind="stable") if areas[label]][:_MOST_LEGEND_ENTRIES]
    names = *classes.names, "unknown"
    return lay_out([tiles], [(names[label], tuple(colours[label].tolist())) for label in listed])


def draw_prompts(picture: np.ndarray, prompts: Prompts) -> np.ndarray:
    """On RGB of any size, in place: the box, and marks in red for the background and in green for objects."""
    scale = np.divide(picture.shape[:2], prompts.shape)
    if prompts.box is not None:
        first, last = ((prompts.box - [[0], [1]]) * scale).astype(int)[:, ::-1].tolist()
        cv2.rectangle(picture, first, last, BOX_COLOUR, 2)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(max(picture.shape) // 160, 3) * 2 + 1,) * 2)
    for on_object, colour in enumerate(MARK_COLOURS):
        marked = np.zeros(picture.shape[:2], np.uint8)
        marked[tuple((prompts.places[(prompts.labels > 0) == on_object] * scale).astype(int).T)] = 1
        clicks = marked & (cv2.boxFilter(marked, -1, (3, 3), normalize=False) == 1)
        picture[(marked > 0) | (cv2.dilate(clicks, disc) > 0)] = colour
    return picture


def drawn_colours(classes: Classes) -> np.ndarray:
    """Their own, unless they are a label map's grey levels. Then come the unknown pixels' and VOID's."""
    grey = all(len(set(colour)) == 1 for colour in classes.colours)
    own = distinct_colours(len(classes)) if grey else classes.colours
    return np.array([*own, _UNKNOWN, _UNMARKED], np.uint8)


def _tinted(photo: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The photo shows through in grey, so that an outline can be judged against it."""
    return cv2.addWeighted(colours, _TINT, cv2.transform(photo, np.full((3, 3), 1 / 3)), 1 - _TINT, 0)


def highlighted(photo: np.ndarray, marks: Mapping[Colour, np.ndarray]) -> np.ndarray:
    """On a pale copy of the photo. Any one marked pixel marks its place, so that thin lines show."""
    pale = Image.fromarray(photo).convert("L").point(lambda grey: 140 + grey * 115 // 255)
    tile = np.array(pale.convert("RGB"))
    for colour, mark in marks.items():
        marked = sampled(mark, nearest_cells(mark.shape, tile.shape[:2]))
        if mark.size > marked.size:
            rows, columns = np.divmod(np.flatnonzero(mark), mark.shape[1])
            marked[rows * len(tile) // len(mark), columns * tile.shape[1] // mark.shape[1]] = True
        tile[marked] = colour
    return tile


def _regions(photo: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Each region in its mean colour, outlined unless the regions are too scattered for that."""
    regions = np.unique(regions, return_inverse=True)[1].reshape(regions.shape)
    sums = np.stack(
        [np.bincount(regions.ravel(), channel.ravel()) for channel in np.moveaxis(photo, -1, 0)], axis=-1
    )
    tile = (sums / np.bincount(regions.ravel())[:, None]).astype(np.uint8)[regions]
    edges = (np.diff(regions, axis=0, prepend=regions[:1]) != 0) | (
        np.diff(regions, axis=1, prepend=regions[:, :1]) != 0
    )
    if edges.mean() < 0.25:
        tile[edges] = (255, 255, 0)
    return tile


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """matplotlib's, found without its slow import: Pillow's own has hardly more than ASCII."""
    spec = find_spec("matplotlib")
    try:
        return ImageFont.truetype(
            Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 14
        )
    except OSError:
        return ImageFont.load_default(14)


def lay_out(
    rows: Sequence[Mapping[str, np.ndarray]], legend: Sequence[tuple[str, tuple[int, ...]]]
) -> Image.Image:
    """Rows of tiles under their titles. The tiles of a row are of one size."""
    font = _font()
    heights, widths = zip(*(next(iter(tiles.values())).shape[:2] for tiles in rows), strict=True)
    titles = (round(font.getlength(title)) for tiles in rows for title in tiles)
    step = max(*widths, *titles, _LEAST_WIDTH) + _MARGIN
    tops = [0, *accumulate(_LINE + each for each in heights)]
    full_width = _MARGIN + step * max(map(len, rows))
    places, x, y = [], _MARGIN, tops[-1] + _MARGIN
    for name, _ in legend:
        length = _SWATCH + round(font.getlength(name)) + 2 * _MARGIN
        if x + length > full_width:
            x, y = _MARGIN, y + _LINE
        places.append((x, y))
        x += length

    panel = Image.new("RGB", (full_width, y + _LINE), "white")
    pen = ImageDraw.Draw(panel)
    for top, tiles in zip(tops, rows, strict=False):
        for column, (title, tile) in enumerate(tiles.items()):
            pen.text((_MARGIN + column * step, top + 4), title, "black", font)
            panel.paste(Image.fromarray(tile), (_MARGIN + column * step, top + _LINE))
    for (name, colour), (x, y) in zip(legend, places, strict=True):
        pen.rectangle((x, y, x + _SWATCH, y + _SWATCH), colour, "grey")
        pen.text((x + _SWATCH + 5, y - 1), name, "black", font)
    return panel


def overlaid(
    photo: np.ndarray, labels: np.ndarray, classes: Classes, shown: Sequence[int], opacity: float = 0.5
) -> np.ndarray:
    """An RGB photo with the `shown` classes in their colours."""
    weights = np.isin(labels, shown)[..., None] * np.clip(opacity, 0, 1)
    return np.rint((1 - weights) * photo + weights * drawn_colours(classes)[labels]).astype(np.uint8)
