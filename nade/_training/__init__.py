"""From options and rows to a trained network: the loop, stopping, streams and defaults."""
