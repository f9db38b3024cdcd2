"""A random tree of directories, and random fields over it in which nearby directories are correlated."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl
from numpy.random import Generator

from molehunt.core.arrays import Floats, Ints


class Layout(StrEnum):
    FLAT = "flat"  # hosts, recipients or applications: every area is one resource
    FILES = "files"  # directories of long-lived files
    TICKETS = "tickets"  # queues of records that are opened, worked on for some days, and left


@dataclass(frozen=True)
class ResourceTree:
    """`ancestors` (areas, depth) holds the node numbers on each area's path, padded with the number of areas."""

    layout: Layout
    ancestors: Ints
    file_counts: Ints
    level_weights: Floats

    def __len__(self) -> int:
        return len(self.ancestors)

    @property
    def paths(self) -> pl.Series:
        return pl.Series(["/".join(f"d{node}" for node in path if node < len(self)) for path in self.ancestors])

    def draw_fields(self, count: int, rng: Generator) -> Floats:
        """Return `count` Gaussian fields with shape (count, areas): a sum of one term for each ancestor."""
        terms = rng.standard_normal((count, len(self) + 1))
        terms[:, -1] = 0
        fields = np.zeros((count, len(self)))
        for weight, nodes in zip(self.level_weights, self.ancestors.T, strict=True):
            fields += weight * terms[:, nodes]
        return fields

    def draw_subtree(self, area: int, rng: Generator) -> Ints:
        """Return the areas below a random ancestor of `area`."""
        depth = int(np.count_nonzero(self.ancestors[area] < len(self)))
        level = min(int(rng.integers(self.ancestors.shape[1])), depth - 1)
        return np.flatnonzero(self.ancestors[:, level] == self.ancestors[area, level])


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_tree(layout: Layout, rng: Generator) -> ResourceTree:
    if layout is Layout.FLAT:
        area_count = int(draw_log_uniform(rng, 40, 3000))
        return ResourceTree(layout, np.arange(area_count)[:, None], np.ones(area_count, np.int64), np.ones(1))
    depth = int(rng.integers(1, 4) if layout is Layout.TICKETS else rng.integers(2, 8))
    area_count = int(draw_log_uniform(rng, 8, 60) if rng.random() < 0.25 else draw_log_uniform(rng, 100, 2500))
    paths = _grow_paths(area_count, depth, rng)
    ancestors = np.array([path + (area_count,) * (depth - len(path)) for path in sorted(paths)])
    median_file_count = draw_log_uniform(rng, 2, 20) * max(1, 100 / area_count) ** 2
    file_counts = rng.lognormal(np.log(median_file_count), rng.uniform(0.8, 1.5), area_count)
    level_weights = rng.uniform(0.5, 1) ** np.arange(depth)
    level_weights /= np.linalg.norm(level_weights)
    return ResourceTree(layout, ancestors, np.ceil(file_counts).clip(1, 9000).astype(np.int64), level_weights)


def _grow_paths(area_count: int, depth: int, rng: Generator) -> list[tuple[int, ...]]:
    """Grow a tree by preferential attachment, so that a few directories have most of the children."""
    top_count = min(int(draw_log_uniform(rng, 4, 80)), area_count) if depth > 1 else area_count
    preference = rng.uniform(0.3, 0.9)
    paths: list[tuple[int, ...]] = [(node,) for node in range(top_count)]
    nodes_by_degree = list(range(top_count))
    while len(paths) < area_count:
        candidates = nodes_by_degree if rng.random() < preference else range(len(paths))
        parent = paths[candidates[int(rng.random() * len(candidates))]]
        if len(parent) == depth:
            parent = parent[: rng.integers(1, depth)]
        nodes_by_degree += [parent[-1], len(paths)]
        paths.append((*parent, len(paths)))
    return paths
