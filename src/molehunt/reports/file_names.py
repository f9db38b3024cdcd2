"""Short, unambiguous names for log files."""

from collections import Counter
from collections.abc import Collection
from pathlib import PurePath


def shorten_file_names(paths: Collection[str]) -> dict[str, str]:
    """Map each of `paths` to its fewest trailing components with which no other path ends."""
    components = {path: PurePath(path).parts for path in paths}
    suffix_counts = Counter(parts[index:] for parts in set(components.values()) for index in range(len(parts)))
    short_names = {}
    for path, parts in components.items():
        suffixes = (parts[index:] for index in reversed(range(len(parts))))
        short_names[path] = str(PurePath(*next((suffix for suffix in suffixes if suffix_counts[suffix] == 1), parts)))
    return short_names
