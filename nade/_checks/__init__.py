"""Judges synthetic rows from the tables alone, so that any generator's can be judged."""
