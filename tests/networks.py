"""Graphs that the tests of networks share."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

PATH = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])


def ring(size):
    nodes = np.arange(size)
    forward = sparse.csr_array((np.ones(size), (nodes, (nodes + 1) % size)))
    return forward + forward.T


def random_graph(size, n_links, seed=0):
    """A dense adjacency matrix that is connected."""
    rng, pairs = np.random.default_rng(seed), np.transpose(np.triu_indices(size, 1))
    while True:
        graph = np.zeros((size, size))
        graph[tuple(rng.choice(pairs, n_links, replace=False).T)] = 1
        if connected_components(graph, directed=False)[0] == 1:
            return graph + graph.T
