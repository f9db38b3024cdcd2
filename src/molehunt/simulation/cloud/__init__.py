"""Simulation of a Microsoft 365 tenant with three offices."""
