"""The scan for regions: wide ranges, isolated values, relabelled segments and tokens in text."""
