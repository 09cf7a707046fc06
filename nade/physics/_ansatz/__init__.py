"""Variational families: distributions and wavefunctions that are made of networks."""
