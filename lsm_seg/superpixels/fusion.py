"""From each pixel's mode to regions: join like neighbours, then merge what is too small."""

import numpy as np

from lsm_seg._base.compiled import inner_kernel, kernel

# Squared distances in colour bandwidths.
_SAME_MODE = 0.1
_SAME_REGION = 0.35


def fuse_modes(modes: np.ndarray, min_size: int) -> np.ndarray:
    """4-connected regions of (H, W, 3) `modes`, none smaller than `min_size` unless the image is."""
    height, width, _ = modes.shape
    # A region is a row of sums: its three colours, and its size.
    sums, edges = _pixel_graph(modes)
    steps = []
    for limit in (_SAME_MODE, _SAME_REGION):
        merged, sums, edges = _contract(_join_alike(sums, edges, limit), sums, edges)
        steps.append(merged)
    # Growing the least size by stages lets specks form regions of their own before a large one takes them.
    for size in (min_size // 16, min_size // 4, min_size):
        while len(sums) > 1 and sums[:, 3].min() < size:
            merged, sums, edges = _contract(_join_small(sums, edges, size), sums, edges)
            steps.append(merged)
    regions = steps.pop()
    while steps:
        regions = regions[steps.pop()]
    return regions.reshape(height, width)


@kernel
def _pixel_graph(modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width, _ = modes.shape
    sums = np.empty((height * width, 4))
    edges = np.empty((2 * height * width - height - width, 2), np.int32)
    count = 0
    for y in range(height):
        for x in range(width):
            pixel = y * width + x
            for channel in range(3):
                sums[pixel, channel] = modes[y, x, channel]
            sums[pixel, 3] = 1
            if x:
                edges[count, 0], edges[count, 1] = pixel - 1, pixel
                count += 1
            if y:
                edges[count, 0], edges[count, 1] = pixel - width, pixel
                count += 1
    return sums, edges


@inner_kernel
def _distance(sums: np.ndarray, first: int, second: int) -> float:
    distance = 0.0
    for channel in range(3):
        distance += (sums[first, channel] / sums[first, 3] - sums[second, channel] / sums[second, 3]) ** 2
    return distance


@kernel
def _singletons(count: int) -> np.ndarray:
    parents = np.empty(count, np.int32)
    for region in range(count):
        parents[region] = region
    return parents


@inner_kernel
def _root(parents: np.ndarray, region: int) -> int:
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = parents[region]
    return region


@kernel
def _join_alike(sums: np.ndarray, edges: np.ndarray, limit: float) -> np.ndarray:
    """Join neighbours of like colour. Comparing the growing regions' means stops a leak along a gradient."""
    parents = _singletons(len(sums))
    grown = sums.copy()
    for edge in range(len(edges)):
        first, second = _root(parents, edges[edge, 0]), _root(parents, edges[edge, 1])
        if first != second and _distance(grown, first, second) < limit:
            first, second = min(first, second), max(first, second)
            parents[second] = first
            for column in range(4):
                grown[first, column] += grown[second, column]
    return parents


@kernel
def _join_small(sums: np.ndarray, edges: np.ndarray, min_size: int) -> np.ndarray:
    """Join each small region to the neighbour nearest in colour."""
    nearest = _singletons(len(sums))
    distances = np.empty(len(sums))
    for edge in range(len(edges)):
        distance = _distance(sums, edges[edge, 0], edges[edge, 1])
        for end in range(2):
            region = edges[edge, end]
            if nearest[region] == region or distance < distances[region]:
                nearest[region], distances[region] = edges[edge, 1 - end], distance
    parents = _singletons(len(sums))
    for small in range(len(sums)):
        if sums[small, 3] < min_size:
            first, second = _root(parents, np.int32(small)), _root(parents, nearest[small])
            parents[max(first, second)] = min(first, second)
    return parents


@kernel
def _contract(parents: np.ndarray, sums: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each region's new number, the new regions' sums, and the edges between them (kept in `edges`).

    A parent never has a higher number than its child, so one pass renumbers them.
    """
    count = 0
    for region in range(len(sums)):
        if parents[region] == region:
            parents[region] = count
            count += 1
        else:
            parents[region] = parents[parents[region]]
    merged = np.zeros((count, 4))
    for region in range(len(sums)):
        for column in range(4):
            merged[parents[region], column] += sums[region, column]
    kept = 0
    for edge in range(len(edges)):
        first, second = parents[edges[edge, 0]], parents[edges[edge, 1]]
        edges[kept, 0], edges[kept, 1] = first, second
        kept += first != second
    return parents, merged, edges[:kept]
