"""Ground states by variational Monte Carlo (VMC)."""
