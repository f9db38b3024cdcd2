"""Detectors: each turns events and features into signals."""
