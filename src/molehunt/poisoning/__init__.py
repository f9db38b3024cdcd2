"""Backdoors in a training table: injection, detection and defences. See docs/backdoors.md."""
