"""A model's columns: how each is encoded for a network, and decoded again."""
