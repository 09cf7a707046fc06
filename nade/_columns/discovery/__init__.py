"""What is found from the training rows: kinds, grids, bounds and relations between columns."""
