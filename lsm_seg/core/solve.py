"""Models without images: energies and terms in, a result out."""

import warnings
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from lsm_seg._base.errors import ConvergenceWarning, InputError
from lsm_seg._base.threads import use_threads
from lsm_seg.core.solvers.choice import run_solver
from lsm_seg.core.solvers.progress import Goal, Progress
from lsm_seg.core.solvers.result import Result, shortfall
from lsm_seg.core.terms.checks import as_numbers
from lsm_seg.core.terms.protocol import Term


def solve(
    energies: ArrayLike,
    terms: Term | Iterable[Term] = (),
    *,
    epsilon: float = 1.0,
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int = 1000,
    threads: int | None = None,
    callback: Callable[[Progress], None] | None = None,
) -> Result:
    """Infer N variables with L labels under E(x) = Σ energies[i, x_i] + Σ terms.

    Args:
        energies: (N, L); lower is likelier, and infinity forbids a label.
        terms: any of `Potts`, `Cardinality`, `Coverage` and `Custom`.
        epsilon: 1 gives marginals and a bound on log Z; 0 gives the labelling of least energy.
        solver: "soft-move", "frank-wolfe" or "frank-wolfe-line-search". "auto" is soft-move if it can be.
        tol: the gap to reach, in nats a variable.
        max_iter: the most iterations.
        threads: how many cores to use; all by default.
        callback: called with a `Progress` after each iteration.

    Raises:
        InputError: an array, term or setting cannot be used.

    Warns:
        ConvergenceWarning: the gap did not reach `tol`.
    """
    goal = Goal(epsilon, tol, max_iter, callback)
    unary = as_numbers(energies, "energies")
    with use_threads(threads):
        result = solve_quietly(unary, terms, goal, solver)
    if not result.converged:
        warnings.warn(shortfall(result, tol), ConvergenceWarning, stacklevel=2)
    return result


def solve_quietly(
    energies: np.ndarray,
    terms: Term | Iterable[Term],
    goal: Goal,
    solver: str = "auto",
    *,
    prefer_single: bool = False,
) -> Result:
    """`solve` without its warning, for float32 or float64 `energies`, which are copied only if they must be.

    With `prefer_single`, a small problem takes single precision as a large one would, so that no second set
    of kernels is compiled for it.
    """
    if energies.ndim != 2 or not energies.size:
        raise InputError(f"energies must have the shape (variables, labels), not {energies.shape}")
    terms = list(terms) if isinstance(terms, Iterable) else [terms]
    if strangers := [term for term in terms if not isinstance(term, Term)]:
        kind = type(strangers[0]).__name__
        raise InputError(f"a term must be Potts, Cardinality, Coverage or Custom, not {kind}")
    parts = [part for term in terms for part in term.parts(*energies.shape)]
    return run_solver(energies, parts, solver, goal, prefer_single)
