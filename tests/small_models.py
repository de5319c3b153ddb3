"""Random small models, each with its definition spelt out so that scipy and enumeration can solve it.

A term is a sum of atoms. An atom is a set function of a few elements; an element is a set of labels at one
variable. Nothing here calls the package's own mathematics.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations, product

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, xlogy

import lsm_seg
from lsm_seg.core.terms import concave

VARIABLES = 5


@dataclass
class Atom:
    elements: list
    function: object

    def value(self, chosen):
        return self.function(np.array([chosen[variable, labels].any() for variable, labels in self.elements]))

    def vertices(self, shape):
        """Every vertex of the base polytope, as rows over the flattened (variable, label) pairs."""
        rows = []
        for order in permutations(range(len(self.elements))):
            vertex, taken = np.zeros(shape), np.zeros(len(order), bool)
            for index in order:
                before = self.function(taken)
                taken[index] = True
                vertex[self.elements[index]] += self.function(taken) - before
            rows.append(vertex.ravel())
        return np.unique(rows, axis=0)


def _cut_atoms(edges, weights, nodes):
    return [
        Atom([(i, below), (j, below)], lambda ends, cost=weight * length: cost * (ends[0] != ends[1]))
        for (i, j), weight in zip(edges, weights, strict=True)
        for below, length in nodes
    ]


def _edges(random):
    edges = random.permutation(list(combinations(range(VARIABLES), 2)))[:7]
    return edges, random.uniform(0, 1.5, len(edges))


def potts(random, labels):
    edges, weights = _edges(random)
    return lsm_seg.Potts(edges, weights), _cut_atoms(edges, weights, [([k], 0.5) for k in range(labels)])


def tree(random, labels):
    edges, weights = _edges(random)
    inner = [(list(range(top)), random.uniform(0.1, 1)) for top in range(2, labels)]
    leaves = random.uniform(0.1, 1, labels)
    nodes = inner + [([label], length) for label, length in enumerate(leaves)]
    return lsm_seg.Potts(edges, weights, inner, leaves), _cut_atoms(edges, weights, nodes)


def _regions(random, labels, functions, given):
    regions = [random.permutation(VARIABLES)[:size] for size in (3, 4, 1)]
    weights, label_weights = random.uniform(0.5, 4, 3), random.uniform(0.5, 1.5, labels)
    atoms = [
        Atom([(i, [label]) for i in region], lambda on, g=g, w=weight * factor: w * g(on.sum(), len(on)))
        for region, weight in zip(regions, weights, strict=True)
        for label, (g, factor) in enumerate(zip(functions, label_weights, strict=True))
    ]
    return lsm_seg.Cardinality(regions, given, weights, label_weights), atoms


def power(random, labels):
    alpha = random.uniform(0.3, 0.9)
    return _regions(random, labels, [lambda k, n: (n - k) ** alpha - n**alpha] * labels, lsm_seg.Power(alpha))


def concave_by_label(random, labels):
    functions = [
        lambda k, n: np.sqrt(k),
        lambda k, n: k * (n - k) / n,
        lambda k, n: np.minimum(k, 2.0),
    ] * labels
    return _regions(random, labels, functions[:labels], functions[:labels])


def minority(random, labels):
    return _regions(random, labels, [lambda k, n: min(k, n - k)] * labels, concave.minority)


def _coverage(random, groups):
    weights = random.uniform(0.5, 3, len(groups))
    atoms = [
        Atom([(i, [label]) for i, label in group], lambda on, weight=weight: weight * on.any())
        for group, weight in zip(groups, weights, strict=True)
    ]
    return lsm_seg.Coverage(groups, weights), atoms


def coverage(random, labels):
    pairs = list(product(range(VARIABLES), range(labels)))
    whole_variable = [(0, label) for label in range(labels)] + [(1, 0)]
    two_each = [(2, 0), (2, 1), (3, 0), (3, 1)]
    return _coverage(random, [random.permutation(pairs)[:4], whole_variable, two_each, [(4, 1)]])


def label_costs(random, labels):
    return _coverage(random, [[(i, k) for i in random.permutation(VARIABLES)[:4]] for k in range(labels)])


def _root_of_mass(random, labels):
    variables, masses = random.permutation(VARIABLES)[:4], random.uniform(0.5, 4, (4, labels))
    atoms = [
        Atom([(i, [label]) for i in variables], lambda on, mass=masses[:, label]: np.sqrt(mass @ on))
        for label in range(labels)
    ]
    return variables, masses, atoms


def by_value(random, labels):
    variables, masses, atoms = _root_of_mass(random, labels)

    def value(chosen):
        return np.sqrt((masses * chosen).sum(axis=0)).sum()

    return lsm_seg.Custom(value=value, variables=variables, separates=True), atoms


def by_vertex(random, labels):
    variables, masses, atoms = _root_of_mass(random, labels)

    def vertex(weights):
        order, gains = np.argsort(-weights, axis=0), np.empty_like(weights)
        roots = np.sqrt(np.take_along_axis(masses, order, 0).cumsum(axis=0))
        np.put_along_axis(gains, order, np.diff(roots, axis=0, prepend=0), 0)
        return gains

    return lsm_seg.Custom(vertex=vertex, variables=variables, separates=True), atoms


def across_labels(random, labels):
    rows, columns, masses = [0, 0, 1, 2], [0, 1, 1, 0], random.uniform(0.5, 4, 4)
    atom = Atom([(i, [k]) for i, k in zip(rows, columns, strict=True)], lambda on: np.sqrt(masses @ on))
    return lsm_seg.Custom(value=lambda chosen: np.sqrt(masses @ chosen[rows, columns])), [atom]


SEPARATING = [potts, power, minority, concave_by_label, label_costs, by_value, by_vertex]
STEPPING = [*SEPARATING, tree, coverage]
KINDS = [*STEPPING, across_labels]


class SmallModel:
    def __init__(self, kinds, seed, labels=3):
        self.random = np.random.default_rng(seed)
        self.shape = (VARIABLES, labels)
        self.energies = self.random.normal(0, 1.5, self.shape)
        made = [kind(self.random, labels) for kind in kinds]
        self.terms = [term for term, _ in made]
        self.atoms = [atom for _, atoms in made for atom in atoms]

    @cached_property
    def parts(self):
        return [part for term in self.terms for part in term.parts(*self.shape)]

    @cached_property
    def vertices(self):
        return [atom.vertices(self.shape) for atom in self.atoms]

    def value(self, chosen):
        """The terms' value on a boolean (N, L) set, without the energies."""
        return sum(atom.value(chosen) for atom in self.atoms)

    def lovasz(self, weights):
        return sum((vertices @ weights.ravel()).max() for vertices in self.vertices)

    def energy(self, labels):
        chosen = np.eye(self.shape[1], dtype=bool)[list(labels)]
        return self.energies[chosen].sum() + self.value(chosen)

    @cached_property
    def all_energies(self):
        return np.array([self.energy(x) for x in product(range(self.shape[1]), repeat=VARIABLES)])

    @property
    def log_z(self):
        return logsumexp(-self.all_energies)

    def distance_to_polytope(self, point):
        """The L1 distance from `point` to the sum of the atoms' base polytopes, by linear programming."""
        columns, errors = np.vstack(self.vertices).T, np.eye(point.size)
        sums = block_diag(*(np.ones((1, len(vertices))) for vertices in self.vertices))
        matrix = np.block([[columns, errors, -errors], [sums, np.zeros((len(sums), 2 * point.size))]])
        cost = np.r_[np.zeros(columns.shape[1]), np.ones(2 * point.size)]
        return linprog(cost, A_eq=matrix, b_eq=np.r_[point.ravel(), np.ones(len(sums))]).fun

    def _programme(self):
        """Over the marginals and a ceiling for each atom: costs, rows at most 0, and rows equal to 1."""
        ceilings = block_diag(*(np.ones((len(vertices), 1)) for vertices in self.vertices))
        simplex = np.kron(np.eye(VARIABLES), np.ones(self.shape[1]))
        return (
            np.r_[self.energies.ravel(), np.ones(len(self.atoms))],
            np.c_[np.vstack(self.vertices), -ceilings],
            np.c_[simplex, np.zeros((VARIABLES, len(self.atoms)))],
        )

    def relaxed_minimum(self):
        """The optimum of the LP relaxation: (P-LP) for a cut, and (T-LP) for a tree."""
        cost, below, simplex = self._programme()
        bounds = [(0, 1)] * self.energies.size + [(None, None)] * len(self.atoms)
        return linprog(cost, below, np.zeros(len(below)), simplex, np.ones(VARIABLES), bounds).fun

    def optimum(self, epsilon):
        """max ε H(w) − f(w) and its marginals, by sequential quadratic programming."""
        cost, below, simplex = self._programme()
        size = self.energies.size

        def objective(x):
            slope = cost + np.r_[epsilon * (np.log(x[:size]) + 1), np.zeros(len(self.atoms))]
            return cost @ x + epsilon * xlogy(x[:size], x[:size]).sum(), slope

        found = minimize(
            objective,
            np.r_[np.full(size, 1 / self.shape[1]), np.full(len(self.atoms), 5.0)],
            jac=True,
            method="SLSQP",
            bounds=[(1e-12, 1)] * size + [(None, None)] * len(self.atoms),
            constraints=[
                {"type": "ineq", "fun": lambda x: -below @ x, "jac": lambda x: -below},
                {"type": "eq", "fun": lambda x: simplex @ x - 1, "jac": lambda x: simplex},
            ],
            options={"ftol": 1e-12, "maxiter": 500},
        )
        return -found.fun, found.x[:size].reshape(self.shape)
