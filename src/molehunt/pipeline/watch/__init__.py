"""`watch`: detection, continuously, on files that grow."""
