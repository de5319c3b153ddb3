"""A model's terms, built from the public ones."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lsm_seg._base.errors import InputError
from lsm_seg.core.terms.cardinality import Cardinality
from lsm_seg.core.terms.concave import Concave, Interpolated, Power, minority, pairs, touched
from lsm_seg.core.terms.cut import Potts
from lsm_seg.core.terms.protocol import Term
from lsm_seg.data.cropped_masks import OverlappingMasks
from lsm_seg.data.raster import Raster
from lsm_seg.models.config import ModelConfig
from lsm_seg.models.label_tree import LabelTree
from lsm_seg.models.layers import LayerCharge
from lsm_seg.refiner import Potentials
from lsm_seg.superpixels.colour import colour_spread, lab_features
from lsm_seg.superpixels.searches import Frame


def build_terms(
    config: ModelConfig,
    image: Raster,
    layers: Sequence[np.ndarray],
    evidence: Potentials,
    names: Sequence[str],
    screened: bool = False,
) -> list[Term]:
    """Every term but the unary one, for the classes `names`. Terms whose weight is 0 are left out.

    The variables are the pixels in row order or, if `screened`, only the doubtful ones.
    """
    frame = Frame.of(image.shape, image.spacing, config.reference_size, image.tile)
    doubtful = evidence.doubtful
    charges = config.with_given_layers(len(layers)).charges
    strength: np.ndarray = np.ones(())
    if isinstance(layers, OverlappingMasks):
        charges, strength = [config.first_charge] * len(layers), layers.confidence
    features = lab_features(image.pixels) if any(charge.spread for charge in charges) else image.pixels
    terms = [
        _layer_term(layer.ravel(), strength, charge, config, frame, features, names)
        for layer, charge in zip(layers, charges, strict=True)
        if config.beta * charge.weight > 0
    ]
    among_doubtful: list[tuple[LayerCharge, Any]] = list(
        zip(config.doubt_layers, evidence.regions, strict=False)
    )
    if config.sam2 and evidence.proposals:
        among_doubtful.append((config.sam2, (evidence.proposals.confidence, evidence.proposals)))
    for charge, (weight, copies) in among_doubtful:
        for regions in copies:
            if not screened:
                regions, among = np.full(math.prod(image.shape), -1, np.int32), regions
                regions[slice(None) if doubtful is None else doubtful] = among
            terms.append(_layer_term(regions, weight, charge, config, frame, features, names))
    _refuse_unknown(config.class_costs, names, "class_costs")
    costs = (
        np.array([config.class_costs.get(name, config.label_cost) for name in names])
        * frame.area
        * frame.fraction
    )
    if costs.any():
        everywhere = image.without_gaps(np.zeros(image.shape, np.int32))
        terms.append(Cardinality.of_layer(everywhere, touched, label_weights=costs))
    affinities, gamma = image.cut_at_gaps(evidence.affinities), config.gamma * evidence.edge_strength
    if gamma > 0 and doubtful is None:
        weights = potts_weights(affinities, gamma, frame)
        terms.append(Potts.on_grid(weights, *_tree_metric(config.tree, names)))
    elif gamma > 0 and doubtful is not None and len(doubtful):
        runs = [runs_among(doubtful, image.shape, along, axis) for axis, along in enumerate(affinities)]
        members = [order if screened else doubtful[order] for order, _ in runs]
        weights = potts_weights([along for _, along in runs], gamma, frame)
        terms.append(
            Potts.on_paths(list(zip(members, weights, strict=True)), *_tree_metric(config.tree, names))
        )
    return terms


def potts_weights(affinities: Sequence[np.ndarray], gamma: float, frame: Frame) -> list[np.ndarray]:
    """γ times the affinities along each axis, less where neighbours lie further apart."""
    return [gamma * frame.scale / step * along for along, step in zip(affinities, frame.spacing, strict=True)]


def _tree_metric(tree: LabelTree | None, names: Sequence[str]) -> tuple[Any, ...]:
    if tree is None:
        return ()
    inner = [(below, tree.length(name)) for name, below in tree.inner_nodes(names).items()]
    return inner, [tree.length(name) for name in names]


def _layer_term(
    regions: np.ndarray,
    strength: float | np.ndarray,
    charge: LayerCharge,
    config: ModelConfig,
    frame: Frame,
    features: np.ndarray,
    names: Sequence[str],
) -> Term:
    _refuse_unknown(charge.classes, names, "a layer's classes")
    power = Power(charge.alpha or config.alpha)
    named: dict[object, Concave] = {"power": power, "pairs": pairs, "minority": minority}
    functions, label_weights = [], []
    for own in map(charge.classes.get, names):
        given = (own and own.function) or charge.function
        functions.append(named.get(given) or named.setdefault(given, Interpolated(given)))
        # The other functions grow in proportion to the area by themselves.
        growth = frame.area ** (1 - power.alpha) if given == "power" else 1
        label_weights.append(growth * (own.weight if own else 1))
    weight = config.beta * charge.weight * strength
    # Counted from 1, so that the pixels in no region make a region 0 to drop.
    likeness = np.exp(-charge.spread * colour_spread(features, regions + 1)[1:]) if charge.spread else 1
    return Cardinality.of_layer(regions, functions, weight * likeness, label_weights)


def _refuse_unknown(given: Iterable[str], names: Sequence[str], key: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"{key} names {', '.join(unknown)}, but the classes are {', '.join(names)}")


def runs_among(
    pixels: np.ndarray, shape: Sequence[int], along: np.ndarray, axis: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the rising `pixels`, run by run, and the weight from each to the next: 0 where a run ends.

    Args:
        along: the weights between all neighbours along `axis`.
    """
    stride, size = math.prod(shape[axis + 1 :]), shape[axis]
    order = np.arange(len(pixels))
    if stride > 1:
        lines = pixels // (stride * size) * stride + pixels % stride
        order = np.argsort(lines.astype(np.min_scalar_type(math.prod(shape) // size)), kind="stable")
        pixels = pixels[order]
    joined = np.flatnonzero(np.diff(pixels) == stride)
    places = np.unravel_index(pixels[joined], tuple(shape))
    inside = places[axis] < size - 1
    weights = np.zeros(len(pixels))
    weights[joined[inside]] = along[tuple(place[inside] for place in places)]
    return order, weights
