"""Synthetic rows of a table: generation, quality scores and detection."""
