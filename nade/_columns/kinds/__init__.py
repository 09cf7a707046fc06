"""A class for each kind of column, which infers, encodes and decodes itself."""
