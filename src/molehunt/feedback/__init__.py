"""How verdicts and labels change scores: suppressions, score penalties and a residual model."""
