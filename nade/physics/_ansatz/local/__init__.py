"""A network for spins whose sites see windows of earlier sites, and share their hidden weights."""
