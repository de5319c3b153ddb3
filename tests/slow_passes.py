"""Each compiled pass, written the slow and obvious way in double precision."""

import numpy as np
from scipy.optimize import isotonic_regression, lsq_linear
from scipy.special import logsumexp


def gains(function, size):
    return np.diff(function(np.arange(size + 1.0), size))


def region_vertex(values, gains):
    vertex = np.empty(len(values))
    vertex[np.argsort(-values, kind="stable")] = gains
    return vertex


def region_projection(target, gains):
    order, share = np.argsort(-target), np.empty(len(target))
    share[order] = target[order] - isotonic_regression(target[order] - gains, increasing=False).x
    return share


def region_excess(share, gains):
    """How far `share` is outside the base polytope, for each entry."""
    over = np.cumsum(np.sort(share)[::-1] - gains) / len(share)
    return max(over.max(), abs(over[-1]))


def chain_projection(target, weights):
    """A chain's base polytope holds the differences of flows that the weights bound."""
    differences = np.diff(np.eye(len(target)), axis=0).T
    return differences @ lsq_linear(differences, target, (-weights, weights), "bvls", tol=1e-14).x


def block_step(total, share, epsilon, project):
    """Algorithm 2 for one term: its new share, from `project(target)` for each label in turn."""
    rest, share = total.astype(float) - share, share.astype(float)
    for label in range(total.shape[1]):
        others = epsilon * logsumexp(-np.delete(rest + share, label, axis=1) / epsilon, axis=1)
        share[:, label] = project(-rest[:, label] - others)
    return share


def upper_bound(total, epsilon):
    return epsilon * logsumexp(-total.astype(float) / epsilon, axis=1).sum()
