"""Thermal states, ground states, state reconstruction and exact Monte Carlo for spins.

Spins are -1 and +1. Wherever bits stand for spins, bit 0 is spin +1.
"""

from nade.physics._ground import ground_state
from nade.physics._hamiltonians import Ising
from nade.physics._metropolis import Chains, metropolis
from nade.physics._operators import Heisenberg, PauliSum, TransverseIsing
from nade.physics._quantum import QuantumState
from nade.physics._reconstruction import reconstruct
from nade.physics._thermal import thermal_state
from nade.physics._thermal_state import ThermalState

__all__ = [
    "Chains",
    "Heisenberg",
    "Ising",
    "PauliSum",
    "QuantumState",
    "ThermalState",
    "TransverseIsing",
    "ground_state",
    "metropolis",
    "reconstruct",
    "thermal_state",
]
