"""HR context and sensitive data: activity after termination, and facts that add weight to other evidence."""
