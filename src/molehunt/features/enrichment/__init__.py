"""Columns that relate each event to the history of its user."""
