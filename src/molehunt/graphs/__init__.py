"""Nearest-neighbour graphs of rows that share a role: search, spectral embedding and clustering."""

from molehunt.graphs.dbscan import ISDBSCAN
from molehunt.graphs.embedding import CGLE

__all__ = ["CGLE", "ISDBSCAN"]
