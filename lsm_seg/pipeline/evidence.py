"""The one place that chooses what a model starts from."""

from typing import Any

import numpy as np

from lsm_seg.arrays.scores import Scores
from lsm_seg.evidence import Evidence
from lsm_seg.evidence.contrast import contrast_affinities
from lsm_seg.evidence.corrections import Corrector
from lsm_seg.evidence.given import given_energy
from lsm_seg.evidence.guided import GuidedCorrector
from lsm_seg.evidence.judged import Judgement, judge, roughness_in
from lsm_seg.evidence.learned import LearnedCorrector
from lsm_seg.evidence.network import load_network
from lsm_seg.evidence.regions import DoubtRegions
from lsm_seg.models import Recipe
from lsm_seg.pipeline.prompted import are_strokes, judge_cut, judge_strokes
from lsm_seg.pipeline.scene import Scene
from lsm_seg.superpixels.searches import Frame

_SETTLED = 0.95  # A pixel this sure of its class is left out of the terms.
_LEAST_WEIGHT = 0.05  # Weaker regions or edges are not worth their time.
_LEAST_EDGES = 0.1  # of γ


def evidence_for(scene: Scene, recipe: Recipe, scores: Scores | None = None) -> Evidence:
    """`scores` stand in for the scene's own, with its unlikely classes lumped."""
    has_edges = recipe.gamma > 0 and recipe.method == "submodular"
    by_contrast = has_edges and (recipe.theta > 0 or recipe.evidence == "given")
    contrast = contrast_affinities(scene.image.pixels, recipe.theta) if by_contrast else []
    if recipe.evidence == "given":
        return Evidence(scene.energy(recipe), contrast)
    judged = _judgement(scene, recipe, scores or scene.scores)
    affinities = [along[(*[slice(None)] * axis, slice(-1))] for axis, along in enumerate(judged.affinities)]
    if contrast:
        affinities = [own * factor for own, factor in zip(affinities, contrast, strict=True)]
    # Layers of the whole image, and a class's cost, depend on every pixel.
    everywhere = recipe.charges or scene.given_layers or recipe.label_cost or recipe.class_costs
    doubtful = np.arange(judged.shares[0].size) if everywhere else _doubtful(judged, scene.image.valid)
    regions = _regions(judged, doubtful, scene, recipe)
    chosen: dict[str, Any] = {"evidence": _kind(scene, recipe), "roughness": round(judged.roughness, 2)}
    if chosen["evidence"] == "learned":
        chosen["network"] = load_network(recipe.network).digest[:12]
    if judged.forbidden is not None:
        chosen["evidence"] = "prompts"
    chosen["doubtful_pixels"] = len(doubtful)
    # Where regions are strong, edges add nothing to them.
    edges = max(judged.edge_strength * (1 - max((each for each, _ in regions), default=0)), _LEAST_EDGES)
    edges = edges if recipe.gamma * edges > _LEAST_WEIGHT or edges == 1 else 0
    chosen["edge_strength"] = round(edges, 2)
    if regions:
        chosen["region_strength"] = round(regions[0][0], 2)
    energy = _energy(judged, scene.scores, recipe)
    if (valid := scene.image.valid) is not None and judged.forbidden is None:  # In a gap, nothing was judged.
        energy[~valid] = given_energy(scores or scene.scores, recipe.floor, recipe.temperature)[~valid]
    return Evidence(energy, affinities, None if everywhere else doubtful, edges, regions, chosen)


def _doubtful(judged: Judgement, valid: np.ndarray | None) -> np.ndarray:
    highest = judged.shares.max(axis=0)
    # Scores that are sure of nothing have no settled pixels.
    doubtful = highest < (_SETTLED if highest.max() > _SETTLED else 1)
    for allowed in (judged.on_outline, valid):
        if allowed is not None:
            doubtful &= allowed
    return np.flatnonzero(doubtful)


def _regions(
    judged: Judgement, pixels: np.ndarray, scene: Scene, recipe: Recipe
) -> list[tuple[float, list[np.ndarray]]]:
    if judged.picture is None or not len(pixels) or not recipe.beta or scene.given_layers:
        return []
    spacing, found = Frame.of(scene.shape, scene.image.spacing, None).spacing, []
    for layer in recipe.doubt_layers:
        sides = layer.lightness, layer.colour, layer.colour
        regions = DoubtRegions(judged, spacing, layer.spatial, layer.smoothing, sides, scene.image.tile)
        strength = regions.strength()
        worthwhile = recipe.beta * layer.weight * strength > _LEAST_WEIGHT
        found.append((strength, regions.layers(pixels, layer.count)) if worthwhile else (0.0, []))
    return found


def roughness_of(scene: Scene, recipe: Recipe) -> float:
    """How far the scores' outlines are off on average, in pixels, as the recipe has it or would judge it."""
    if recipe.roughness is not None:
        return recipe.roughness
    return roughness_in(scene.image, scene.scores, corrector_for(scene, recipe))


def _kind(scene: Scene, recipe: Recipe) -> str:
    is_picture = len(scene.shape) == 2 and scene.image.pixels.shape[-1] in (1, 3)
    return "learned" if recipe.evidence == "learned" and is_picture else "guided"


def corrector_for(scene: Scene, recipe: Recipe) -> Corrector:
    if _kind(scene, recipe) == "learned":
        return LearnedCorrector(load_network(recipe.network))
    return GuidedCorrector(Frame.of(scene.shape, scene.image.spacing, None).spacing)


def _judgement(scene: Scene, recipe: Recipe, scores: Scores) -> Judgement:
    key = "judgement", recipe.evidence, recipe.network, recipe.roughness, len(scores.classes)
    return scene.derived(key, lambda: _judge(scene, recipe, scores))


def _judge(scene: Scene, recipe: Recipe, scores: Scores) -> Judgement:
    corrector = corrector_for(scene, recipe)
    if scene.sketch:
        return judge_cut(scene.image, scene.sketch, scores, corrector)
    if _kind(scene, recipe) == "learned" and are_strokes(scores):
        return judge_strokes(scene.image, scores, corrector)
    return judge(scene.image, scores, corrector, recipe.roughness)


def _energy(judged: Judgement, given: Scores, recipe: Recipe) -> np.ndarray:
    planes = np.maximum(judged.shares, np.float32(recipe.floor))
    with np.errstate(divide="ignore"):  # With no floor, a zero forbids its label.
        np.log(planes, out=planes)
    planes *= np.float32(-1 / recipe.temperature)
    if judged.forbidden is not None:
        planes[judged.forbidden] = np.inf
    energy = np.moveaxis(planes, 0, -1)
    if given.kind == "energy" and not np.isfinite(given.values.max()):
        energy[np.isinf(given_energy(given))] = np.inf
    return energy
