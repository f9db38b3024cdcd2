"""`coverage`: which attacks a run would catch, measured by injecting them into its events."""
