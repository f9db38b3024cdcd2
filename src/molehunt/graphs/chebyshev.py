"""The lowest eigenpairs of a graph Laplacian, by Chebyshev-filtered subspace iteration."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh

from molehunt.core.arrays import Floats, Floats32, Ints

GUARD_VECTOR_COUNT = 12  # extra vectors widen the spectral separation that the last requested one converges by
MAX_DENSE_NODES = 400  # up to this size, a dense solver is faster
RESIDUAL_TOLERANCE = 1e-4  # relative to the largest eigenvalue
MAX_ITERATIONS = 200


def compute_lowest_eigenpairs(
    weights: sparse.csr_array, count: int, order: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return up to `count` lowest nonzero eigenvalues of the Laplacian D - W, and unit eigenvectors (nodes, count).

    Each connected component contributes one zero eigenvalue, which is skipped.
    """
    laplacian = sparse.csr_array(csgraph.laplacian(weights.astype(np.float64)))
    node_count = weights.shape[0]
    component_count, components = csgraph.connected_components(weights, directed=False)
    subspace_size = count + GUARD_VECTOR_COUNT
    count = min(count, node_count - component_count)
    if not count:
        return np.empty(0), np.empty((node_count, 0))
    has_edge = laplacian.diagonal() > 0
    if not has_edge.all():  # an isolated node contributes only a zero eigenvalue
        values, connected_vectors = compute_lowest_eigenpairs(weights[has_edge][:, has_edge], count, order, rng)
        vectors = np.zeros((node_count, len(values)))
        vectors[has_edge] = connected_vectors
        return values, vectors
    if node_count <= max(MAX_DENSE_NODES, 4 * subspace_size):
        return linalg.eigh(laplacian.toarray(), subset_by_index=[component_count, component_count + count - 1])

    permutation = csgraph.reverse_cuthill_mckee(weights, symmetric_mode=True)  # for cache locality
    laplacian = laplacian[permutation][:, permutation]
    values, vectors = _iterate_subspace(laplacian, components[permutation], count, subspace_size, order, rng)
    return values, vectors[np.argsort(permutation)]


def _iterate_subspace(
    laplacian: sparse.csr_array, components: Ints, count: int, size: int, order: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Alternate filtering and Rayleigh-Ritz projection on `size` vectors, until the lowest `count` have converged."""
    node_count = len(components)
    null_space = sparse.csr_array((np.bincount(components)[components] ** -0.5, (components, np.arange(node_count))))
    upper = 1.02 * eigsh(laplacian, 1, tol=1e-2, v0=rng.normal(size=node_count), return_eigenvectors=False)[0]
    cutoff = upper / 20
    vectors = rng.standard_normal((node_count, size))
    for _ in range(MAX_ITERATIONS):
        vectors -= null_space.T @ (null_space @ vectors)
        vectors = _apply_filter(laplacian, vectors, cutoff, upper, order).astype(float)
        vectors -= null_space.T @ (null_space @ vectors)
        vectors = linalg.qr(vectors, mode="economic", overwrite_a=True, check_finite=False)[0]
        product = laplacian @ vectors
        values, rotation = np.linalg.eigh(vectors.T @ product)
        vectors = vectors @ rotation
        cutoff = min(values[-1], upper / 20)
        residuals = product @ rotation[:, :count] - vectors[:, :count] * values[:count]
        if np.linalg.norm(residuals, axis=0).max() < RESIDUAL_TOLERANCE * upper:
            break
    return values[:count], vectors[:, :count]


def _apply_filter(laplacian: sparse.csr_array, vectors: Floats, cutoff: float, upper: float, order: int) -> Floats32:
    """Apply a Chebyshev polynomial that damps the eigenvalues in [`cutoff`, `upper`] and amplifies lower ones.

    The polynomial of degree `order` is composed with itself, which gives degree `order` squared and converges much
    faster than repeated application. The degree is capped where float32 would overflow.
    """
    half_width = (upper - cutoff) / 2
    centre = (upper + cutoff) / 2
    doubled = ((laplacian - centre * sparse.eye_array(len(vectors))) * (2 / half_width)).astype(np.float32).tocsr()
    previous = np.ascontiguousarray(vectors, np.float32)
    current = doubled @ previous / 2
    for _ in range(min(order**2, int(10 / np.arccosh(centre / half_width))) - 1):
        following = doubled @ current
        following -= previous
        previous, current = current, following
    return current
