"""Training: solvers that turn weighted rows into steps, and the loop that feeds them."""
