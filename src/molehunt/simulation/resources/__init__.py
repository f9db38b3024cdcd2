"""Organisations whose teams work on parts of a resource tree, and attacks on any table of accesses."""
