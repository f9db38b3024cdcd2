"""The scan of a trained model: reads its file, binds its features to a table, and searches it for triggers."""
