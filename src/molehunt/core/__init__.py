"""Shared foundations: the event schema, settings, errors, atomic files, parallelism and progress."""
