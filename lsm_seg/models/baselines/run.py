"""From a model to the baseline that it names."""

from collections.abc import Sequence

import numpy as np

from lsm_seg.core.solvers.result import Result, StopReason
from lsm_seg.data.raster import Raster
from lsm_seg.models.assembly import potts_weights
from lsm_seg.models.baselines.dense_crf import dense_crf
from lsm_seg.models.baselines.grid import PottsGrid, belief_propagation, mean_field
from lsm_seg.models.baselines.robust_pn import RobustLayer, alpha_expansion
from lsm_seg.models.baselines.settings import Baseline, check_baseline
from lsm_seg.refiner.guided import contrast_affinities
from lsm_seg.superpixels.searches import Frame


def run_baseline(
    image: Raster,
    energy: np.ndarray,
    config: Baseline,
    layers: Sequence[np.ndarray] = (),
    *,
    tol: float = 1e-3,
    max_iter: int = 1000,
) -> Result:
    """No baseline gives a bound, robust-pn gives no marginals, and dense-crf no energy.

    `energy` is at the model's temperature.
    bp and mean-field stop when nothing changes by `tol`; robust-pn when no expansion lowers the energy.
    """
    given = config.with_given_layers(len(layers))
    check_baseline(given if layers else config)
    shape, spacing = image.shape, image.spacing
    if config.method == "dense-crf":
        frame = Frame.of(shape, spacing, config.reference_size, image.tile)
        steps = [step / frame.scale for step in frame.spacing]
        marginals = dense_crf(image, energy, config.dense_crf, steps, config.epsilon).reshape(energy.shape)
        return Result(
            _best(marginals), marginals, iterations=config.dense_crf.iterations, solver=config.method
        )
    affinities = image.cut_at_gaps(contrast_affinities(image.pixels, config.theta))
    grid = PottsGrid.of(energy, potts_weights(affinities, config.gamma, Frame.of(shape, spacing, None)))
    if config.method == "robust-pn":
        robust = [
            RobustLayer.of(
                regions, charge.alpha or config.alpha, config.beta * charge.weight, config.truncation
            )
            for regions, charge in zip(layers, given.charges, strict=True)
        ]
        labels, value, iterations, converged = alpha_expansion(grid, robust, max_iter)
        found = None
    else:
        solve = belief_propagation if config.method == "bp" else mean_field
        found, iterations, converged = solve(grid.divided_by(config.epsilon), tol, max_iter)
        labels = _best(found)
        found, value = found.reshape(energy.shape), grid.value(labels)
    stop_reason: StopReason = "tolerance" if converged else "max_iter"
    return Result(
        labels.astype(np.int32).reshape(shape),
        found,
        converged=converged,
        iterations=iterations,
        energy=value,
        stop_reason=stop_reason,
        solver=config.method,
    )


def _best(marginals: np.ndarray) -> np.ndarray:
    return marginals.argmax(axis=-1).astype(np.int32)
