"""Thermal states, ground states, state reconstruction and exact Monte Carlo for spins.

Spins are -1 and +1. Wherever bits stand for spins, bit 0 is spin +1.
"""

from nade.physics._ground.fit import ground_state
from nade.physics._ground.state import GroundState
from nade.physics._models.classical import Ising
from nade.physics._models.operators import Heisenberg, PauliSum, TransverseIsing
from nade.physics._states.quantum import QuantumState
from nade.physics._thermal.fit import thermal_state
from nade.physics._thermal.metropolis import Chains, metropolis
from nade.physics._thermal.state import ThermalState
from nade.physics._tomography.fit import reconstruct

__all__ = [
    "Chains",
    "GroundState",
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
