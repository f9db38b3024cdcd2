"""From scores to cases: the alert queue, reasons, and analysts' verdicts."""
