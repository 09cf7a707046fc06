"""Draws a temperature scan of the periodic square Ising model against Kaufman's exact solution."""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import physics_exact as exact

from nade import physics


def exact_values(side: int, beta: float) -> tuple[float, float, float]:
    """The free energy, energy and entropy"""
    below, log_z, above = (exact.kaufman_log_z(side, beta + step) for step in (-1e-5, 0, 1e-5))
    energy = (below - above) / 2e-5
    return -log_z / beta, energy, log_z + beta * energy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8)
    parser.add_argument("--steps", type=int, default=300, help="for each temperature")
    parser.add_argument("--out", type=Path, default=Path("docs/images/temperature_scan.png"))
    args = parser.parse_args()
    H, temperatures = physics.Ising.lattice((args.side, args.side)), np.linspace(3.6, 1.4, 12)

    state, found, seconds = None, [], 0.0
    for seed, temperature in enumerate(temperatures):
        began = time.process_time()
        state = physics.thermal_state(
            H, 1 / temperature, init=state, n_steps=args.steps, verbose=False, random_state=seed
        )
        seconds += time.process_time() - began
        estimates = (f(10_000, seed) for f in (state.free_energy, state.energy, state.entropy))
        found.append([(estimate.value, estimate.error) for estimate in estimates])
    values, errors = np.transpose(found)
    truth = np.transpose([exact_values(args.side, 1 / t) for t in temperatures])
    fine = np.linspace(1.3, 3.7, 200)
    curves = np.transpose([exact_values(args.side, 1 / t) for t in fine])

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.1), layout="constrained")
    for k, name in ((1, "energy"), (2, "entropy")):
        axis, n = axes[k - 1], H.n_sites
        axis.plot(fine, curves[k] / n, color="0.3", label="exact")
        axis.errorbar(temperatures, values[k] / n, errors[k] / n, fmt="o", label="thermal_state")
        axis.set_title(f"{name} per site")
    excess = (values[0] - truth[0]) / np.abs(truth[0])
    axes[2].errorbar(temperatures, excess, errors[0] / np.abs(truth[0]), fmt="o")
    axes[2].axhline(0, color="0.3")
    axes[2].ticklabel_format(axis="y", scilimits=(0, 0))
    axes[2].set_title("relative error of the bound", loc="right")
    axes[0].legend(frameon=False)
    for axis in axes:
        axis.axvline(1 / exact.CRITICAL_BETA, color="0.7", linestyle=":")
        axis.set_xlabel("temperature")
    figure.savefig(args.out, dpi=100)
    print(f"{seconds:.0f} s of training; the largest relative error is {excess.max():.1e}")


if __name__ == "__main__":
    main()
