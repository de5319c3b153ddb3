"""Mean-shift segmentation (Comaniciu and Meer 2002): filter, fuse the modes, merge small regions."""

import math

import numpy as np

from lsm_seg._base.compiled import kernel
from lsm_seg._base.compiled.lanes import LANES, below, load, spread, total
from lsm_seg._base.threads import map_threads, spans
from lsm_seg.superpixels.colour import luv_features
from lsm_seg.superpixels.fusion import fuse_modes

_MAX_SHIFTS = 20
_SETTLED = 0.01  # the squared length of a shift, in bandwidths
_FAR = 1e6  # the colour outside the image
_BRIGHT = 80  # above this L*, differences in L* count double, which keeps white things apart from the sky


def mean_shift_regions(image: np.ndarray, spatial: float, colour: float, min_size: int) -> np.ndarray:
    """Connected regions of at least `min_size` pixels in a clean (H, W, C) image, as int32 from 0."""
    return fuse_modes(find_modes(_three_channels(luv_features(image)), spatial, colour), min_size)


def _three_channels(features: np.ndarray) -> np.ndarray:
    """Fewer channels are padded with zeros, and more give way to their first three principal components."""
    channels = features.shape[2]
    if channels <= 3:
        return np.pad(features, ((0, 0), (0, 0), (0, 3 - channels)))
    centred = features - features.mean(axis=(0, 1))
    flat = centred.reshape(-1, channels)
    components = centred @ np.linalg.eigh(flat.T @ flat)[1][:, :-4:-1]
    # None of them is a lightness, so none may count as bright.
    components[..., 0] -= components[..., 0].max()
    return components


def find_modes(features: np.ndarray, spatial: float, colour: float) -> np.ndarray:
    """The colour, in bandwidths, of the mode that each pixel of (H, W, 3) `features` climbs to."""
    height, width, _ = features.shape
    spatial = min(max(spatial, 0.5), float(height + width))
    margin = math.ceil(spatial)
    planes = np.full((3, height, width + 2 * margin + LANES), _FAR, np.float32)
    planes[:, :, margin : margin + width] = np.moveaxis(features, 2, 0) / np.float32(colour)
    modes = np.empty((height, width, 3), np.float32)
    map_threads(
        lambda rows: _climb(planes, margin, spatial, _BRIGHT / colour, rows.start, rows.stop, modes),
        spans(height, 8),
    )
    return modes


@kernel
def _climb(
    planes: np.ndarray, margin: int, spatial: float, bright: float, first: int, last: int, modes: np.ndarray
) -> None:
    """Move each pixel to the mean of those within one bandwidth in both space and colour, until it rests."""
    _, height, stride = planes.shape
    plane = height * stride
    offsets = np.empty(LANES, np.float32)
    for lane in range(LANES):
        offsets[lane] = lane
    one, zero, radius = spread(1.0), spread(0.0), np.float32(spatial)
    for row in range(first, last):
        for column in range(margin, margin + modes.shape[1]):
            y, x = np.float32(row), np.float32(column)
            light, u, v = planes[0, row, column], planes[1, row, column], planes[2, row, column]
            for _ in range(_MAX_SHIFTS):
                count = sum_x = sum_y = sum_light = sum_u = sum_v = zero
                emphasis = spread(4.0 if light > bright else 1.0)
                for left in range(int(x - radius) + 1, int(x + radius) + 1, LANES):
                    dx = load(offsets, 0) + spread(np.float32(left) - x)
                    room = spread(radius * radius) - dx * dx
                    for near in range(max(int(y - radius + 1), 0), min(int(y + radius) + 1, height)):
                        at = near * stride + left
                        dy = spread(np.float32(near) - y)
                        d_light = load(planes, at) - spread(light)
                        du = load(planes, at + plane) - spread(u)
                        dv = load(planes, at + 2 * plane) - spread(v)
                        distance = emphasis * d_light * d_light + du * du + dv * dv
                        inside = below(distance, one) * below(dy * dy, room)
                        count = count + inside
                        sum_x, sum_y = sum_x + inside * dx, sum_y + inside * dy
                        sum_light = sum_light + inside * d_light
                        sum_u, sum_v = sum_u + inside * du, sum_v + inside * dv
                share = np.float32(1) / max(total(count), np.float32(1))
                by_x, by_y = total(sum_x) * share, total(sum_y) * share
                by_light, by_u, by_v = total(sum_light) * share, total(sum_u) * share, total(sum_v) * share
                x, y, light, u, v = x + by_x, y + by_y, light + by_light, u + by_u, v + by_v
                moved = (by_x * by_x + by_y * by_y) / (radius * radius)
                if moved + by_light * by_light + by_u * by_u + by_v * by_v < _SETTLED:
                    break
            modes[row, column - margin, 0] = light
            modes[row, column - margin, 1] = u
            modes[row, column - margin, 2] = v
