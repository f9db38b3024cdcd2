"""Exact k-nearest-neighbour search within a role, in memory linear in the number of points."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from molehunt.core.arrays import Floats, Floats32, Ints
from molehunt.tabular.column_kinds import ColumnKinds

QUERY_BATCH_SIZE = 128
GROUP_SIZE = 16
MAX_BATCH_CELLS = 1 << 20
NO_NEIGHBOUR = -1
MISSING_ROLE = -1e300  # replaces NaN, so that rows without a role form one role


def split_roles(rows: Floats, role: int | None) -> tuple[Floats, Floats]:
    """Return `rows` without column `role`, and that column. If `role` is None, every row has role 0."""
    if role is None:
        return rows, np.zeros(len(rows))
    return np.delete(rows, role, axis=1), np.nan_to_num(rows[:, role], nan=MISSING_ROLE)


def drop_role_kind(kinds: ColumnKinds | None, role: int | None) -> ColumnKinds | None:
    return kinds if kinds is None or role is None else np.delete(np.array(kinds), role).tolist()


def group_by_role(roles: Floats) -> Iterator[tuple[float, Ints]]:
    """Yield each distinct role with the indices of its rows."""
    order = np.argsort(roles, kind="stable")
    distinct_roles, starts = np.unique(roles[order], return_index=True)
    return zip(distinct_roles.tolist(), np.split(order, starts[1:]), strict=False)


@dataclass(frozen=True)
class NeighbourIndex:
    """Distinct `points` (points, columns), sorted by their `roles`."""

    points: Floats32
    roles: Floats

    @classmethod
    def from_points(cls, points: Floats32, roles: Floats) -> tuple[NeighbourIndex, Ints]:
        """Deduplicate `points` within each role. Also return the index of each input row in the result."""
        distinct_roles, codes = np.unique(roles, return_inverse=True)
        # Big-endian codes make the byte order of the keys the order of the roles. Adding 0 turns -0.0 into 0.0.
        words = np.column_stack([codes.astype(">u4").view(np.uint32), (points + np.float32(0)).view(np.uint32)])
        keys = np.ascontiguousarray(words).view(f"V{words.shape[1] * words.itemsize}").ravel()
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return cls(points[first_indices], distinct_roles[codes[first_indices]]), inverse

    def get_role_slice(self, role: float) -> slice:
        return slice(int(self.roles.searchsorted(role)), int(self.roles.searchsorted(role, "right")))

    def find_neighbours(self, points: Floats32, roles: Floats, count: int) -> tuple[Ints, Floats32]:
        """Return indices and ascending distances, both (points, `count`), padded with NO_NEIGHBOUR and infinity."""
        indices = np.full((len(points), count), NO_NEIGHBOUR)
        distances = np.full((len(points), count), np.inf, np.float32)
        for role, rows in group_by_role(roles):
            members = self.get_role_slice(role)
            if available := min(count, members.stop - members.start):
                nearest, distances[rows, :available] = find_nearest_points(
                    self.points[members], points[rows], available
                )
                indices[rows, :available] = nearest + members.start
        return indices, distances


def find_nearest_points(points: Floats32, queries: Floats32, count: int) -> tuple[Ints, Floats32]:
    """Return the indices of the `count` nearest `points` and their distances, both (queries, `count`).

    Results are ordered by distance, then by index. One float32 matrix product selects candidates, with a margin for its
    rounding error, and float64 distances rank them. So the result depends neither on the BLAS or SIMD kernels of the
    CPU nor on the other queries.
    """
    centre = points.mean(axis=0)
    centred = points - centre
    # [q, 1] @ coefficients = |p - q|^2 - |q|^2, the score. Padding fills the last group and is never a candidate.
    coefficients = np.zeros((points.shape[1] + 1, -(-len(points) // GROUP_SIZE) * GROUP_SIZE), np.float32)
    coefficients[-1] = np.finfo(np.float32).max / 2
    coefficients[:-1, : len(points)] = -2 * centred.T
    coefficients[-1, : len(points)] = (centred**2).sum(axis=1)
    score_buffer = np.empty((QUERY_BATCH_SIZE, coefficients.shape[1]), np.float32)
    indices = np.empty((len(queries), count), np.int64)
    distances = np.empty((len(queries), count), np.float32)
    for start in range(0, len(queries), QUERY_BATCH_SIZE):
        rows = slice(start, start + QUERY_BATCH_SIZE)
        batch = queries[rows] - centre
        augmented = np.column_stack([batch, np.ones(len(batch), np.float32)])
        scores = np.matmul(augmented, coefficients, out=score_buffer[: len(batch)])
        pairs = _select_candidates(scores, batch, count)
        indices[rows], distances[rows] = _rank_candidates(points, queries[rows], pairs, count)
    return indices, distances


def _select_candidates(scores: Floats32, queries: Floats32, count: int) -> tuple[Ints, Ints]:
    """Return (query indices, point indices) of all pairs whose score could be among a query's `count` lowest.

    The `count`-th lowest group minimum bounds the `count`-th lowest score, so most groups are never inspected.
    """
    grouped = scores.reshape(len(scores), GROUP_SIZE, -1)
    minima = grouped.min(axis=1)
    group_count = minima.shape[1]
    bounds = np.partition(minima if group_count >= count else scores, count - 1, axis=1)[:, count - 1]
    # With d columns, a score's rounding error is below (d + 4) * eps * (|q| + |p|)^2, and |p| <= |q| + |p - q|.
    norms = np.linalg.norm(queries.astype(np.float64), axis=1)
    radii = np.sqrt(np.maximum(bounds + norms**2, 0))
    limits = bounds + 2 * (queries.shape[1] + 4) * np.finfo(np.float32).eps * (2 * norms + radii) ** 2
    query_indices, groups = np.nonzero(minima <= limits[:, None])
    hits, members = np.nonzero(grouped[query_indices, :, groups] <= limits[query_indices, None])
    return query_indices[hits], members * group_count + groups[hits]


def _rank_candidates(
    points: Floats32, queries: Floats32, pairs: tuple[Ints, Ints], count: int
) -> tuple[Ints, Floats32]:
    """Return the `count` nearest of each query's candidate `pairs`. Ties go to the lower point index."""
    query_indices, point_indices = pairs
    distances = np.empty(len(point_indices), np.float32)
    step = max(1, MAX_BATCH_CELLS // max(1, points.shape[1]))
    for start in range(0, len(distances), step):
        batch = slice(start, start + step)
        differences = points[point_indices[batch]].astype(np.float64) - queries[query_indices[batch]]
        distances[batch] = np.linalg.norm(differences, axis=1)
    order = np.lexsort((point_indices, distances, query_indices))
    nearest = order[query_indices.searchsorted(np.arange(len(queries)))[:, None] + np.arange(count)]
    return point_indices[nearest], distances[nearest]
