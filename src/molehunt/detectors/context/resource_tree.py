"""Resources as paths in a tree, and the integer keys of its nodes.

A resource's *area* is the directory that holds it. A resource with no directory, such as a host, a recipient or a file
at the top of a server, is its own area. Letter case does not distinguish resources.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from polars import col

from molehunt.core.arrays import Ints
from molehunt.detectors.context.usage_table import FILE_BIT, USER_MASK, Keys

MAX_DEPTH = 8  # deeper directories belong to their ancestor at this depth
ORIGIN_PATTERN = r"^(?:[A-Za-z][\w+.-]*://[^/]*|//[^/]*|[A-Za-z]:)?/*"  # a URL's host, a UNC server or a drive
ROOT_KEY = USER_MASK + np.uint64(1)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class ResourcePaths:
    """The position of n resources in the tree.

    `node_keys` (n, depth + 1) holds the root's key, then one key a directory level; it is valid up to column `depths`,
    which is the area. `leaf_keys` (n,) identifies the resources themselves.
    """

    node_keys: Keys
    depths: Ints
    leaf_keys: Keys

    def take_rows(self, rows: Ints) -> ResourcePaths:
        return ResourcePaths(self.node_keys[rows], self.depths[rows], self.leaf_keys[rows])


def parse_paths(resources: pl.Series) -> ResourcePaths:
    """Hash every directory level of `resources`, which are in lower case and use "/" as their separator."""
    table = resources.to_frame("resource").with_columns(path=col("resource").str.replace(ORIGIN_PATTERN, ""))
    origin_length = col("resource").str.len_chars() - col("path").str.len_chars()
    separator_counts = table["path"].str.count_matches("/", literal=True)
    depths = separator_counts.clip(1, MAX_DEPTH).to_numpy().astype(np.int64)
    level_count = int(depths.max())
    levels = table["path"].str.splitn("/", level_count + 1).struct.unnest().select(pl.all().hash())
    running_hash = table.select(col("resource").str.head(origin_length).hash()).to_series().to_numpy()
    node_keys = np.full((len(depths), level_count + 1), ROOT_KEY)
    for level in range(level_count):
        running_hash = running_hash * _HASH_MULTIPLIER + levels.to_series(level).to_numpy()
        node_keys[:, level + 1] = running_hash & ~(USER_MASK | FILE_BIT)
    is_own_area = (separator_counts == 0).to_numpy()
    leaf_keys = np.where(is_own_area, node_keys[:, 1], resources.hash().to_numpy() & ~USER_MASK | FILE_BIT)
    return ResourcePaths(node_keys, depths, leaf_keys)


def get_ancestor(resource: str, depth: int) -> str:
    """Return the name of the node at `depth` on the path to `resource`."""
    path = re.sub(ORIGIN_PATTERN, "", resource)
    return resource[: len(resource) - len(path)] + "/".join(path.split("/")[:depth])
