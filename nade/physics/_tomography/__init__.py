"""Quantum state tomography: states from measurement shots."""
