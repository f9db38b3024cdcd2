"""Readers and writers of file formats: CSV, JSON, Parquet, Excel and EVTX, and the dates in them."""
