"""Distributions over rows of cells: what they answer, their heads, and their trunks."""
