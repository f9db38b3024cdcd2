"""Feature tables per user and period."""
