"""Signals that compare sign-ins with each other, which no rule on single records can state."""
