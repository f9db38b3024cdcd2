"""Calibration and combination of all signals into one score per user-day."""
