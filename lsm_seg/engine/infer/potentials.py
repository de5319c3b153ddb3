"""The one place that chooses what a model starts from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lsm_seg._base.cache import StageCache, content_key
from lsm_seg.data.cropped_masks import CroppedMask, OverlappingMasks, each_layer
from lsm_seg.data.energies import given_energy, given_probabilities
from lsm_seg.data.interpret.scribbles import drawn_outlines
from lsm_seg.data.raster import Raster
from lsm_seg.data.scores import Scores
from lsm_seg.engine.infer.prompted import strokes_of
from lsm_seg.engine.read.sample import Sample
from lsm_seg.models import ModelConfig
from lsm_seg.refiner import Potentials
from lsm_seg.refiner.class_merging import ClassMerging
from lsm_seg.refiner.corrections import Corrector
from lsm_seg.refiner.guided import GuidedCorrector, contrast_affinities
from lsm_seg.refiner.network import LearnedCorrector, load_network
from lsm_seg.refiner.prompts import refine_prompted
from lsm_seg.refiner.refine import Refinement, binding_pixels, refine
from lsm_seg.refiner.regions import SETTLED, BlotchRegions, DoubtRegions
from lsm_seg.refiner.specks import Specks
from lsm_seg.refiner.stats import Overview, overview_step
from lsm_seg.sam2.fusion import fused
from lsm_seg.sam2.proposals import Proposals
from lsm_seg.sam2.views import closest, views_of_scores
from lsm_seg.superpixels import searches
from lsm_seg.superpixels.searches import Frame

_WEAKEST_EDGES, _WEAKEST_LAYER = 0.05, 0.067  # Weaker ones are not worth their time.
_LEAST_EDGES = 0.1  # of γ


def potentials_for(sample: Sample, config: ModelConfig, merging: ClassMerging | None = None) -> Potentials:
    """With `merging`, for its classes in place of the sample's own."""
    image, has_edges = sample.raster, config.gamma > 0 and config.method == "submodular"
    by_contrast = has_edges and (config.theta > 0 or config.evidence == "given")
    contrast = contrast_affinities(image.pixels, config.theta) if by_contrast else []
    proposing = config.sam2 and config.beta * config.sam2.weight and sample.layers is None
    if config.evidence == "given":
        energy = given_unaries(sample, config)
        if not proposing:
            return Potentials(energy, contrast)
        planes = np.moveaxis(given_probabilities(sample.scores), -1, 0)
        found = _proposals(sample, config, planes, list(range(len(planes))))
        return Potentials(
            energy, contrast, proposals=found.regions(image, planes, slice(None)) if found else None
        )

    refined, corrector = refinement(sample, config, merging), corrector_for(sample, config)
    prompted, evidence = refined.forbidden is not None, "learned" if corrector.learned else "guided"
    chosen: dict[str, Any] = {
        "evidence": "prompts" if prompted else evidence,
        "roughness": float(refined.roughness),
    }
    if corrector.learned:
        chosen["network"] = load_network(config.network).digest[:12]
    if refined.stats and refined.stats.distrust.temperature != 1:
        chosen["temperature"] = refined.stats.distrust.temperature
    if refined.stats and corrector.learned:
        chosen["misplaced"] = float(refined.stats.misplaced)
    found, binding = None, binding_pixels(sample.scores)
    if refined.picture is not None and refined.stats:
        # Without scores, the surrounding class is only what the others leave.
        found = _proposals(
            sample, config, refined.probabilities, refined.stats.classes.ranked[not refined.several :]
        )
    if found and found.objects:
        before, most = refined.probabilities, config.sam2.fusion if config.sam2 else 1
        refined, chosen["proposal_weight"] = fused(refined, found, corrector, most)
        if binding is not None:
            np.copyto(refined.probabilities, before, where=binding)
    fixed = np.zeros(sample.shape, bool) if image.valid is None else ~image.valid
    for pixels in (binding, None if refined.forbidden is None else refined.forbidden.any(axis=0)):
        fixed |= False if pixels is None else pixels
    refined = replace(refined, probabilities=refined.probabilities.copy())  # Other models share the first.
    specks = Specks.levelled(refined.probabilities, refined.given, fixed)
    affinities = [along[(*[slice(None)] * axis, slice(-1))] for axis, along in enumerate(refined.affinities)]
    if contrast:
        affinities = [own * factor for own, factor in zip(affinities, contrast, strict=True)]
    # Layers of the whole image, and a class's cost, depend on every pixel.
    everywhere = config.charges or sample.layers or config.label_cost or config.class_costs
    doubtful = np.arange(refined.probabilities[0].size) if everywhere else _doubtful(refined, image.valid)
    regions = _regions(refined, doubtful, sample, config)
    # Where regions are strong, edges add nothing to them.
    edges = max(refined.edge_strength * (1 - max((each for each, _ in regions), default=0)), _LEAST_EDGES)
    edges = edges if config.gamma * edges > _WEAKEST_EDGES or edges == 1 else 0
    chosen |= {"doubtful_pixels": len(doubtful), "edge_strength": float(edges)}
    if regions:
        chosen["region_strength"] = float(regions[0][0])
    proposals = found.regions(image, refined.probabilities, doubtful) if found and proposing else None
    if "proposal_weight" in chosen:
        chosen["regions"] = len(proposals.confidence) if proposals else 0
    energy = _energy(refined, sample.scores, config, merging)
    if image.valid is not None and not prompted:  # In a gap, nothing was seen.
        energy[~image.valid] = given_energy((merging or sample).scores, config.floor, config.temperature)[
            ~image.valid
        ]
    chosen = {name: value if isinstance(value, str) else round(value, 3) for name, value in chosen.items()}
    covered = None if everywhere else doubtful
    return Potentials(energy, affinities, covered, edges, regions, chosen, proposals, specks)


def given_unaries(sample: Sample, config: ModelConfig) -> np.ndarray:
    """−log p of the scores, as (*shape, L) energies at the model's floor and temperature."""
    settings = config.floor, config.temperature
    return sample.derived(("energy", settings), lambda: given_energy(sample.scores, *settings))


def layers_for(sample: Sample, config: ModelConfig) -> Sequence[np.ndarray]:
    """The given layers, or else the model's. Pixels without data are in no region."""
    image = sample.raster
    layers: Any = sample.layers
    if layers is None:
        key: Any = "layers", tuple(config.searches(image.shape, image.spacing, image.tile))
        layers = sample.derived(key, lambda: find_layers(image, config, sample.cache))
    return each_layer(image.without_gaps, layers)


def find_layers(image: Raster, config: ModelConfig, cache: StageCache) -> list[np.ndarray]:
    """The model's layers. Each is cached by what decides its regions, so models and weights share them."""
    wanted = config.searches(image.shape, image.spacing, image.tile)
    costly = [search for search in wanted if not search.cheap and cache.folder]
    image_key = content_key(image.pixels) if costly else None
    keys = {search: [image_key, vars(search)] for search in costly}
    layers: dict[Any, Any] = {search: cache.get("layers", key) for search, key in keys.items()}
    missing = [search for search in wanted if layers.get(search) is None]
    found = searches.find_layers(image.pixels, missing) if missing else []
    for search, layer in zip(missing, found, strict=True):
        layers[search] = layer
        if search in keys:
            cache.put("layers", keys[search], layer)
    return [layers[search] for search in wanted]


def _proposals(
    sample: Sample, config: ModelConfig, planes: np.ndarray, labels: list[int]
) -> Proposals | None:
    """For these `labels` of (L, H, W) probabilities. The user's regions replace SAM 2's."""
    if isinstance(sample.layers, OverlappingMasks) and sample.layers and len(sample.shape) == 2:
        return Proposals.of_masks(sample.layers, planes, labels)
    if sample.layers is not None or not config.sam2:
        return None
    backbone = config.sam2.backbone
    if sample.views is None:
        find = partial(views_of_scores, sample.raster, sample.scores, backbone, sample.cache)
        view = next(iter(sample.derived(("views", backbone), find)), None)
    else:
        view = closest(sample.views, CroppedMask.of(sample.scores.best_labels() > 0).window)
    return Proposals.in_view(view, planes, labels, sample.cache) if view else None


def _doubtful(refined: Refinement, valid: np.ndarray | None) -> np.ndarray:
    highest = refined.probabilities.max(axis=0)
    # Scores that are sure of nothing have no settled pixels.
    doubtful = highest < (SETTLED if highest.max() > SETTLED else 1)
    for allowed in (refined.on_outline, valid):
        if allowed is not None:
            doubtful &= allowed
    return np.flatnonzero(doubtful)


def _regions(
    refined: Refinement, pixels: np.ndarray, sample: Sample, config: ModelConfig
) -> list[tuple[float, list[np.ndarray]]]:
    if refined.picture is None or not len(pixels) or not config.beta or sample.layers:
        return []
    spacing, found = Frame.of(sample.shape, sample.image.spacing, None).spacing, []
    for layer in config.doubt_layers:
        regions: BlotchRegions | DoubtRegions
        if layer.kind == "blotch":
            regions = BlotchRegions(refined, layer.spatial, layer.colour)
        else:
            sides = layer.lightness, layer.colour, layer.colour
            regions = DoubtRegions(refined, spacing, layer.spatial, layer.smoothing, sides, layer.count)
        weight = config.beta * layer.weight
        # The bound spares a search for regions that could not be strong enough.
        strength = regions.strength() if weight * regions.strongest > _WEAKEST_LAYER else 0
        found.append((strength, regions.layers(pixels)) if weight * strength > _WEAKEST_LAYER else (0.0, []))
    return found


def corrector_for(sample: Sample, config: ModelConfig) -> Corrector:
    if config.evidence == "learned" and len(sample.shape) == 2 and sample.extent.channels in (1, 3):
        return LearnedCorrector(load_network(config.network))
    return GuidedCorrector(Frame.of(sample.shape, sample.image.spacing, None).spacing)


def step_for(sample: Sample) -> int:
    """Of its overview."""
    return overview_step(sample.shape, 1 if sample.corner.kind == "labels" else len(sample.classes))


def refinement(sample: Sample, config: ModelConfig, merging: ClassMerging | None = None) -> Refinement:
    image, corrector, stats = sample.raster, corrector_for(sample, config), sample.stats

    def of_mask() -> Refinement:
        overview = Overview(step_for(sample), merging.lows if merging else None)
        own = stats.merged(merging.kept) if stats and merging else stats
        consensus = (
            sample.consensus.merged(merging.kept) if sample.consensus and merging else sample.consensus
        )
        return refine(
            image, (merging or sample).scores, corrector, config.roughness, own, overview, consensus
        )

    def find() -> Refinement:
        if not (answers := sample.answers):
            return of_mask()
        if not sample.prompts:  # Whatever else is marked, an outline may be rough.
            answers = replace(answers, weight=answers.weight * ~drawn_outlines(sample.scores))
        prompts = sample.prompts or strokes_of(sample.scores, answers.labels)
        return refine_prompted(image, prompts, answers, corrector, of_mask)

    key = "refinement", config.evidence, config.network, config.roughness, merging and len(merging.kept)
    return sample.derived(key, find)


def _energy(
    refined: Refinement, given: Scores, config: ModelConfig, merging: ClassMerging | None
) -> np.ndarray:
    planes = np.maximum(refined.probabilities, np.float32(config.floor))
    if merging:
        np.maximum(planes[-1], np.float32(config.floor * len(merging.rare)), out=planes[-1])
    with np.errstate(divide="ignore"):  # With no floor, a zero forbids its label.
        np.log(planes, out=planes)
    planes *= np.float32(-1 / config.temperature)
    if refined.forbidden is not None:
        planes[refined.forbidden] = np.inf
    energy = np.moveaxis(planes, 0, -1)
    if given.kind == "energy" and not np.isfinite(given.values.max()):
        energy[np.isinf(given_energy(given))] = np.inf
    return energy
