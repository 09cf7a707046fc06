"""Distributions over rows of variables: what they answer, their heads, and their trunks."""
