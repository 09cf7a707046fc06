"""Conserved quantities and groups of symmetries, and how they are found."""
