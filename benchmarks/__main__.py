"""Run the benchmarks and print one Markdown table."""

import argparse
import platform
import sys
from importlib.metadata import version

from threadpoolctl import threadpool_limits

from benchmarks import (
    bayes,
    classify,
    clustering,
    echo,
    filters,
    footprint,
    graphical,
    greedy,
    hmm,
    imaging,
    kernel_filters,
    kernels,
    lasso,
    latent,
    linear,
    mixtures,
    neural,
    online,
    parallel,
    sampling,
    statespace,
    trees,
)
from benchmarks.harness import DisagreementError

BENCHMARKS = {
    "nlms": filters.nlms,
    "rls": filters.rls,
    "echo": echo.reduction,
    "echo-time": echo.cpu_time,
    "overhead": filters.overhead,
    "nist": linear.accuracy,
    "regression": linear.regression,
    "wiener": linear.wiener,
    "kalman": statespace.kalman,
    "hmm": hmm.baum_welch,
    "particle": statespace.particle,
    "lasso": lasso.lasso,
    "omp": greedy.matching_pursuit,
    "encode": imaging.encode,
    "total-variation": imaging.total_variation,
    "restore": imaging.quality,
    "svc": kernels.classification,
    "kernel-ridge": kernels.ridge_search,
    "svc-memory": kernels.svc_memory,
    "kernel-lms": kernel_filters.kernel_lms,
    "online": online.run,
    "logistic": classify.logistic,
    "neighbors": classify.nearest,
    "forest": trees.forest,
    "forest-growth": trees.growth,
    "adaboost": trees.adaboost,
    "boosted": trees.boosted,
    "mixture": mixtures.gaussian_mixture,
    "kmeans": clustering.kmeans,
    "kmedoids": clustering.kmedoids,
    "kernel-density": clustering.kernel_density,
    "nuts": sampling.no_u_turn,
    "rvm": bayes.relevance_vectors,
    "process": bayes.process,
    "inducing": bayes.inducing_points,
    "sparse-bayes": bayes.sparse_learning,
    "junction-tree": graphical.queries,
    "read-bif": graphical.reading,
    "munin": graphical.widest,
    "structure": graphical.hill_climbing,
    "chain": graphical.chains,
    "approximate": graphical.approximations,
    "ica": latent.independent_components,
    "dictionary": latent.dictionary,
    "nmf": latent.non_negative,
    "pca": latent.principal_components,
    "isomap": latent.isomap,
    "mlp": neural.perceptron,
    "convnet": neural.convolution,
    "autoencoder": neural.autoencoder,
    "channels": parallel.channels,
    "workers": parallel.workers,
    "traffic": parallel.traffic,
    "out-of-core": parallel.out_of_core,
    "memory": footprint.memory,
    "tables": footprint.tables,
    "startup": footprint.startup,
}


def main() -> None:
    """Run the named benchmarks, or all of them, on one thread."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba"))
    print(f"{platform.machine()}, Python {platform.python_version()}, {libraries}\n")
    print("| Work | siglearn | Peer | Peer's figure | Result |\n| --- | --- | --- | --- | --- |")
    try:
        with threadpool_limits(1):
            for name in names:
                for row in BENCHMARKS[name]():
                    print(f"| {' | '.join(row)} |", flush=True)
    except DisagreementError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
