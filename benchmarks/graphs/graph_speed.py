"""CGLE compared with scikit-learn's eigensolvers on one graph, and agcn inference compared with a naive baseline.

usage: python -m benchmarks.graphs.graph_speed RELEASE [ROWS]

It uses the time-window features of a directory of CERT logs, and needs pyamg.
"""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import torch
from scipy import linalg
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh
from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import NearestNeighbors

import molehunt
from benchmarks import timing
from molehunt.graphs import CGLE
from molehunt.graphs.chebyshev import compute_lowest_eigenpairs
from molehunt.learners import Learner, make_learner


def measure_call(function: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    start_time = time.perf_counter()
    return function(*arguments), time.perf_counter() - start_time


def load_windows(release: str) -> np.ndarray:
    table = molehunt.features(release, kind="windows").table.drop("user", "day")
    return table.with_columns(pl.col("role").rank("dense")).fill_null(0).to_numpy().astype(float)


def compare_solvers(rows: np.ndarray) -> None:
    graph = CGLE(components=1).fit(rows[:, 1:]).graph_
    components = csgraph.connected_components(graph)[1]
    is_in_largest = components == np.bincount(components).argmax()
    graph = graph[is_in_largest][:, is_in_largest]
    (values, vectors), seconds = measure_call(compute_lowest_eigenpairs, graph, 20, 6, np.random.default_rng(0))
    exact_values, exact_vectors = eigsh(csgraph.laplacian(graph).tocsc(), 21, sigma=-0.01)
    error = np.abs(values / exact_values[1:] - 1).max()
    angle = linalg.subspace_angles(vectors, exact_vectors[:, 1:]).max()
    print(f"{graph.shape[0]:,} nodes: Molehunt {seconds:.2f} s")
    print(f"against eigsh: eigenvalues within {error:.0e}, subspace within {angle:.0e} rad")
    for solver in ("arpack", "lobpcg", "amg"):
        peer = SpectralEmbedding(20, affinity="precomputed", eigen_solver=solver, random_state=0)
        print(f"SpectralEmbedding, {solver}: {measure_call(peer.fit, graph)[1]:.2f} s", flush=True)


def predict_naively(learner: Learner, rows: np.ndarray) -> torch.Tensor:
    """Find neighbours with scikit-learn, and run both layers on the whole graph."""
    index = learner.index_
    network = learner.network_
    points = learner.scaler_.transform(rows if learner.role is None else rows[:, 1:])
    roles = np.zeros(len(rows)) if learner.role is None else rows[:, 0]
    neighbours = np.full((len(rows), learner.neighbours), -1)
    for role in np.intersect1d(roles, index.roles):
        members = index.get_role_slice(role)
        count = min(learner.neighbours, members.stop - members.start)
        search = NearestNeighbors(n_neighbors=count).fit(index.points[members])
        neighbours[roles == role, :count] = members.start + search.kneighbors(points[roles == role])[1]
    states = torch.tensor(np.vstack([index.points, points]))
    edges = torch.tensor(np.vstack([learner.point_neighbours_, neighbours]))
    with torch.no_grad():
        for layer in (network.first, network.second):
            states = layer(states, layer.compute_messages(states), edges)
        return network.last(states[len(index.points) :]).softmax(dim=1)


def compare_inference(training_rows: np.ndarray, test_rows: np.ndarray, role: int | None) -> None:
    target = training_rows[:, 3] > np.median(training_rows[:, 3])
    learner = make_learner("agcn", role=role, epochs=2, device="cpu").fit(training_rows, target)
    rate, naive_rate = (
        len(test_rows) / min(measure_call(predict, test_rows)[1] for _ in range(3))
        for predict in (learner.predict_proba, lambda rows: predict_naively(learner, rows))
    )
    print(f"roles {role is not None}: Molehunt {rate:,.0f} rows/s, naive {naive_rate:,.0f} rows/s")


def main(release: str, row_count: str = "20000") -> None:
    rows = timing.run_in_subprocess(load_windows, release)
    seconds = measure_call(CGLE(role=0).fit, rows)[1]
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"all {len(rows):,} days: {seconds:.1f} s, {peak_megabytes:,.0f} MB")
    training_rows, test_rows = np.split(np.random.default_rng(0).permutation(rows)[: 2 * int(row_count)], 2)
    for role in (0, None):
        compare_inference(training_rows, test_rows, role)
    compare_solvers(training_rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
