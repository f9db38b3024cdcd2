"""Dependencies between the columns of an encoded matrix: their types, their discovery, and the repair of rows."""
