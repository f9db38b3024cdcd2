"""Signals from the matches of Sigma rules."""
