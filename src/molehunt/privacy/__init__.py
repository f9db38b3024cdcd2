"""Pseudonyms and erasure, and the name matcher that they share."""
