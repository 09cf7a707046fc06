"""The training loop and the parts of it that several jobs share."""
