"""The one place that chooses what a model starts from."""

from typing import Any

import numpy as np

from lsm_seg.data.energies import given_energy
from lsm_seg.data.scores import Scores
from lsm_seg.engine.infer.prompted import are_scribbles, blank_state, refine_cut, refine_scribbles
from lsm_seg.engine.infer.proposals import sam2_regions, with_fusion
from lsm_seg.engine.read.scene import Scene
from lsm_seg.models import ModelConfig
from lsm_seg.refiner import Potentials
from lsm_seg.refiner.class_merging import ClassMerging
from lsm_seg.refiner.contrast import contrast_affinities
from lsm_seg.refiner.corrections import Corrector
from lsm_seg.refiner.guided import GuidedCorrector
from lsm_seg.refiner.network import LearnedCorrector, load_network
from lsm_seg.refiner.probabilities import ClassProbabilities
from lsm_seg.refiner.refine import Refinement, refine
from lsm_seg.refiner.regions import DoubtRegions
from lsm_seg.refiner.stats import ImageStats
from lsm_seg.superpixels.searches import Frame

_SETTLED = 0.95  # A pixel this sure of its class is left out of the terms.
_LEAST_WEIGHT = 0.05  # Weaker regions or edges are not worth their time.
_LEAST_EDGES = 0.1  # of γ


def potentials_for(scene: Scene, config: ModelConfig, merging: ClassMerging | None = None) -> Potentials:
    """With `merging`, for its classes in place of the scene's own."""
    has_edges = config.gamma > 0 and config.method == "submodular"
    by_contrast = has_edges and (config.theta > 0 or config.evidence == "given")
    contrast = contrast_affinities(scene.image.pixels, config.theta) if by_contrast else []
    if config.evidence == "given":
        energy = scene.energy(config)
        return Potentials(
            energy, contrast, proposals=sam2_regions(scene, config, np.moveaxis(-energy, -1, 0))
        )
    refined = _refinement(scene, config, merging)
    refined, fusion = with_fusion(scene, config, refined, corrector_for(scene, config))
    affinities = [along[(*[slice(None)] * axis, slice(-1))] for axis, along in enumerate(refined.affinities)]
    if contrast:
        affinities = [own * factor for own, factor in zip(affinities, contrast, strict=True)]
    # Layers of the whole image, and a class's cost, depend on every pixel.
    everywhere = config.charges or scene.given_layers or config.label_cost or config.class_costs
    doubtful = (
        np.arange(refined.probabilities[0].size) if everywhere else _doubtful(refined, scene.image.valid)
    )
    regions = _regions(refined, doubtful, scene, config)
    chosen: dict[str, Any] = {"evidence": _kind(scene, config), "roughness": round(refined.roughness, 2)}
    if chosen["evidence"] == "learned":
        chosen["network"] = load_network(config.network).digest[:12]
    if refined.forbidden is not None:
        chosen["evidence"] = "prompts"
    chosen["doubtful_pixels"] = len(doubtful)
    # Where regions are strong, edges add nothing to them.
    edges = max(refined.edge_strength * (1 - max((each for each, _ in regions), default=0)), _LEAST_EDGES)
    edges = edges if config.gamma * edges > _LEAST_WEIGHT or edges == 1 else 0
    chosen["edge_strength"] = round(edges, 2)
    if regions:
        chosen["region_strength"] = round(regions[0][0], 2)
    proposals = (
        sam2_regions(scene, config, refined.probabilities, doubtful) if refined.forbidden is None else None
    )
    if fusion is not None:
        chosen |= {
            "proposal_weight": round(fusion, 2),
            "regions": len(proposals.confidence) if proposals else 0,
        }
    energy = _energy(refined, scene.scores, config)
    if (valid := scene.image.valid) is not None and refined.forbidden is None:  # In a gap, nothing was seen.
        energy[~valid] = given_energy((merging or scene).scores, config.floor, config.temperature)[~valid]
    return Potentials(energy, affinities, None if everywhere else doubtful, edges, regions, chosen, proposals)


def _doubtful(refined: Refinement, valid: np.ndarray | None) -> np.ndarray:
    highest = refined.probabilities.max(axis=0)
    # Scores that are sure of nothing have no settled pixels.
    doubtful = highest < (_SETTLED if highest.max() > _SETTLED else 1)
    for allowed in (refined.on_outline, valid):
        if allowed is not None:
            doubtful &= allowed
    return np.flatnonzero(doubtful)


def _regions(
    refined: Refinement, pixels: np.ndarray, scene: Scene, config: ModelConfig
) -> list[tuple[float, list[np.ndarray]]]:
    if refined.picture is None or not len(pixels) or not config.beta or scene.given_layers:
        return []
    spacing, found = Frame.of(scene.shape, scene.image.spacing, None).spacing, []
    for layer in config.doubt_layers:
        sides = layer.lightness, layer.colour, layer.colour
        regions = DoubtRegions(refined, spacing, layer.spatial, layer.smoothing, sides)
        strength = regions.strength()
        worthwhile = config.beta * layer.weight * strength > _LEAST_WEIGHT
        found.append((strength, regions.layers(pixels, layer.count)) if worthwhile else (0.0, []))
    return found


def roughness_of(scene: Scene, config: ModelConfig) -> float:
    """How far the scores' outlines are off on average, in pixels, as the model states or estimates it."""
    given = ClassProbabilities(scene.scores)
    return ImageStats.of(scene.image, given, corrector_for(scene, config), config.roughness).roughness


def _kind(scene: Scene, config: ModelConfig) -> str:
    is_picture = len(scene.shape) == 2 and scene.image.pixels.shape[-1] in (1, 3)
    return "learned" if config.evidence == "learned" and is_picture else "guided"


def corrector_for(scene: Scene, config: ModelConfig) -> Corrector:
    if _kind(scene, config) == "learned":
        return LearnedCorrector(load_network(config.network))
    return GuidedCorrector(Frame.of(scene.shape, scene.image.spacing, None).spacing)


def _refinement(scene: Scene, config: ModelConfig, merging: ClassMerging | None) -> Refinement:
    key = "refinement", config.evidence, config.network, config.roughness, merging and len(merging.kept)
    return scene.derived((key, config.sam2 and config.sam2.backbone), lambda: _refine(scene, config, merging))


def _refine(scene: Scene, config: ModelConfig, merging: ClassMerging | None) -> Refinement:
    corrector, scores, stats = corrector_for(scene, config), (merging or scene).scores, scene.stats
    if scene.prompted:
        return refine_cut(scene.image, scene.prompted, scores, corrector)
    if corrector.learned and not stats and are_scribbles(scores):
        return refine_scribbles(blank_state(scene.image, config, scene.cache, None), scores, corrector)
    return refine(
        scene.image,
        scores,
        corrector,
        config.roughness,
        stats.merged(merging.kept) if stats and merging else stats,
    )


def _energy(refined: Refinement, given: Scores, config: ModelConfig) -> np.ndarray:
    planes = np.maximum(refined.probabilities, np.float32(config.floor))
    with np.errstate(divide="ignore"):  # With no floor, a zero forbids its label.
        np.log(planes, out=planes)
    planes *= np.float32(-1 / config.temperature)
    if refined.forbidden is not None:
        planes[refined.forbidden] = np.inf
    energy = np.moveaxis(planes, 0, -1)
    if given.kind == "energy" and not np.isfinite(given.values.max()):
        energy[np.isinf(given_energy(given))] = np.inf
    return energy
