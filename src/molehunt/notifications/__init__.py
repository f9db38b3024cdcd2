"""Notifications: what a run reports, and its delivery through Apprise."""
