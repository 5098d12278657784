"""Let sensors estimate the same weights, each alone and then by talking to their neighbours.

    python examples/sensor_network.py [TABLE]    # writes sensor_network.png

TABLE has a row for each link, with the numbers of its two nodes, counted from 0. Without it, twenty
sensors are placed at random. The measurements are simulated either way.
"""

import sys

import numpy as np
from scipy import sparse

from siglearn import plot
from siglearn.adaptive import DiffusionFilter
from siglearn.datasets import make_sensor_network
from siglearn.io import read_table

if sys.argv[1:]:
    ends = np.array(list(read_table(sys.argv[1]).values())[:2], int)
    n_nodes = ends.max() + 1
    one_way = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (n_nodes, n_nodes))
    scenario, adjacency = make_sensor_network(n_nodes=n_nodes, random_state=0), one_way + one_way.T
else:
    scenario = make_sensor_network(n_nodes=20, random_state=0)
    adjacency = scenario.adjacency

networks = {
    "Each alone": DiffusionFilter(adjacency, combination=None),
    "Combine, then adapt": DiffusionFilter(adjacency, method="cta"),
    "Adapt, then combine": DiffusionFilter(adjacency),
    "The same, sharing samples": DiffusionFilter(adjacency, sharing="metropolis"),
}
result = plot.learning_curves(networks, scenario, n_runs=10, metric="weights")
gain = result.level["Each alone"] - result.level["Adapt, then combine"]
print(f"Gain from cooperation: {gain:.1f} dB\n{result}")
result.figure.savefig("sensor_network.png")
