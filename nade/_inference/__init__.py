"""Scores, conditional draws, marginals and imputation, for any network."""
