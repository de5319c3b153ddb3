import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

from lsm_seg.refiner.prompted.sketch import Sketch
from tests.cutouts import things


def test_distances_are_dijkstras_and_the_spanning_trees():
    graph = Sketch.blank(things()[0]).witness.graph
    count = len(graph.patches.area)
    cost, seeds = (
        np.random.default_rng(0).uniform(0.1, 1, len(graph.first)),
        np.arange(count) == graph.first[700],
    )
    matrix = coo_array((cost, (graph.first, graph.second)), (count, count)).tocsr()
    shortest = dijkstra(matrix, directed=False, indices=graph.first[700])
    reached = np.isfinite(shortest)
    np.testing.assert_allclose(graph.distances(seeds, cost)[reached], shortest[reached], rtol=1e-5)

    tree = minimum_spanning_tree(matrix)
    _, before = dijkstra(tree, directed=False, indices=graph.first[700], return_predecessors=True)
    path = [graph.second[-1]]
    while before[path[-1]] >= 0:
        path.append(before[path[-1]])
    highest = (tree + tree.T)[path[:-1], path[1:]].max()
    np.testing.assert_allclose(graph.distances(seeds, cost, highest=True)[path[0]], highest, rtol=1e-6)
