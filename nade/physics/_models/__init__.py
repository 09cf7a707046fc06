"""Hamiltonians, classical and quantum, and the spins, lattices and Pauli strings behind them."""
