"""The baseline detector: each daily feature against the history of the same user."""
