"""Solvers, which turn weighted rows into steps: step control, curvature and linear solves."""
