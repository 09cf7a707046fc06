"""Independent samples a second of an Edwards-Anderson glass, with and without learnt proposals.

Chains are paired, and judged by the autocorrelation of their overlap q and of |q|. Reversing all
spins is free and would decorrelate q alone, so |q| is the harder test of the proposals. Plain
Metropolis starts in equilibrium, and runs many compiled sweeps between two records.
"""

import argparse
import time

import numpy as np
import physics_exact as exact

from nade import physics
from nade._utils.threads import SERIAL
from nade.physics._states.statistics import autocorrelation_time


def rates(name: str, samples: np.ndarray, seconds: float, sweeps: int) -> np.ndarray:
    """``samples`` is (records, chains, sites), with this many sweeps between two records."""
    overlap = (samples[:, 0::2] * samples[:, 1::2]).mean(axis=2)
    found = []
    for label, series in (("q", overlap), ("|q|", np.abs(overlap))):
        tau = autocorrelation_time(series)
        found.append(samples.shape[0] * samples.shape[1] / tau.value / seconds)
        print(
            f"{name}, {label}: tau {tau.value * sweeps:.4g} +- {tau.error * sweeps:.2g} sweeps, "
            f"in chains of {len(samples) / tau.value:.0f} tau; {found[-1]:.4g} samples a second"
        )
    return np.array(found)


def plain_chains(
    H: physics.Ising, beta: float, start: np.ndarray, n_records: int, n_sweeps: int
) -> tuple[np.ndarray, float]:
    """The bare kernel, with only the time inside it counted"""
    bits, rng = (start < 0).astype(np.uint8), np.random.default_rng(0)
    records, seconds = np.empty((n_records, *bits.shape), np.int32), 0.0
    for record in records:
        began = time.process_time()
        H._sweep(bits, beta, n_sweeps, rng, SERIAL)
        seconds += time.process_time() - began
        record[:] = 1 - 2 * bits.astype(np.int32)
    return records, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10)
    parser.add_argument("--beta", type=float, default=2.0)
    parser.add_argument("--instance", type=int, default=0)
    parser.add_argument("--solver", default="natural")
    parser.add_argument("--records", type=int, default=4000, help="of plain Metropolis")
    parser.add_argument("--sweeps", type=int, default=1000, help="between two of those records")
    args = parser.parse_args()
    H, beta = exact.edwards_anderson(args.side, args.instance), args.beta
    below, above = (exact.transfer_log_z(H, args.side, beta + step) for step in (-1e-4, 1e-4))
    log_z, energy = (below + above) / 2, (below - above) / 2e-4

    began = time.process_time()
    state = physics.thermal_state(H, beta, solver=args.solver, verbose=False, random_state=0)
    print(f"training: {time.process_time() - began:.0f} s")
    print(f"log Z: {state.log_partition(random_state=0)}, exactly {log_z:.8g}")
    bound = state.free_energy(random_state=0).value
    print(f"relative free-energy error: {1 + beta * bound / log_z:.2e}")

    began = time.process_time()
    chains = physics.metropolis(state, H, beta, n_steps=4000, verbose=False, random_state=0)
    learnt = rates("proposals", chains.samples, time.process_time() - began, 1)
    print(f"acceptance: {chains.acceptance}")
    print(f"energy: {chains.energy()}, exactly {energy:.8g}")

    records, seconds = plain_chains(H, beta, chains.samples[-1, :16], args.records, args.sweeps)
    plain = rates("plain", records, seconds, args.sweeps)
    print(f"plain: {1e9 * seconds / records.size / args.sweeps:.1f} ns for each attempted flip")
    print("gain: {:.0f} by q, {:.0f} by |q|".format(*learnt / plain))


if __name__ == "__main__":
    main()
