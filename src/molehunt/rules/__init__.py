"""Sigma rules: loading, and matching against raw records and events."""
