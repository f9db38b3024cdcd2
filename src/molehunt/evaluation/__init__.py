"""Labels, splits and metrics: the quality of a run, and of learners on a table."""
