"""Conversion of tables to numeric matrices: type inference, encoding and scaling."""
