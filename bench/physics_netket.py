"""nade.physics against the real NetKet, which must be installed.

    python bench/physics_netket.py check
    python bench/physics_netket.py race [--steps 300]

"check" solves NetKet's own operators, and compares with NetKet's own matrices. "race" trains its
RBM by stochastic reconfiguration, and finds when ground_state first has as low an energy. Both
energies are summed exactly, off the clock. Times are CPU seconds, and include JAX's compilation.
"""

import argparse
import time

import netket as nk
import numpy as np
import physics_exact as exact
from netket.operator.spin import sigmam, sigmap, sigmax, sigmay

from nade import physics


def check() -> None:
    ring, free = nk.graph.Chain(8), nk.hilbert.Spin(0.5, 8)
    balanced, polarised = (nk.hilbert.Spin(0.5, 8, total_sz=total) for total in (0, 1))
    twist = sum(
        sigmax(free, i) @ sigmay(free, j) - sigmay(free, i) @ sigmax(free, j)
        for i, j in ((i, (i + 1) % 8) for i in range(8))
    )
    second = nk.graph.Chain(8, max_neighbor_order=2)
    operators = {
        "Ising": nk.operator.Ising(free, ring, h=1.0),
        "Heisenberg": nk.operator.Heisenberg(balanced, ring),
        "Heisenberg, total_sz=1": nk.operator.Heisenberg(polarised, ring, sign_rule=False),
        "J1-J2": nk.operator.Heisenberg(balanced, second, J=[1, 0.4], sign_rule=[False, False]),
        "complex": nk.operator.Heisenberg(free, ring, sign_rule=False) + 0.5 * twist,
        "qubits": nk.operator.PauliStrings(["XXI", "IYZ", "ZII", "IIX"], [1, 0.5, 0.3, -0.7]),
    }
    for name, H in operators.items():
        state, matrix = physics.ground_state(H, verbose=False, random_state=0), H.to_dense()
        rows = np.asarray(H.hilbert.all_states())
        bits = rows < 0 if rows.min() < 0 else rows > 0
        psi = state.amplitudes()[bits @ (1 << np.arange(rows.shape[1])[::-1])]
        least = np.linalg.eigvalsh(matrix)[0]
        error = 1 - np.vdot(psi, matrix @ psi).real / least
        print(f"{name} | error {error:.1e} | {state.energy(2000, 0)} | {least:.8g}", flush=True)
    try:
        physics.ground_state(sigmap(free, 0) @ sigmam(free, 1))
    except ValueError as error:
        print(f"refused: {error}")
    else:
        raise SystemExit("An operator that is not Hermitian was accepted.")


def race(shape: tuple[int, ...], n_steps: int) -> None:
    graph = nk.graph.Grid(shape, pbc=True)
    space = nk.hilbert.Spin(0.5, graph.n_nodes, total_sz=0)
    operator, began = nk.operator.Heisenberg(space, graph), time.process_time()
    sampler = nk.sampler.MetropolisExchange(space, graph=graph)
    rbm = nk.vqs.MCState(sampler, nk.models.RBM(alpha=2), n_samples=1024, seed=0, sampler_seed=0)
    solver, sr = nk.optimizer.Sgd(0.02), nk.optimizer.SR(diag_shift=0.01)
    driver = nk.driver.VMC(operator, solver, variational_state=rbm, preconditioner=sr)
    driver.run(n_steps, out=None, show_progress=False)
    psi = np.asarray(rbm.to_array())
    seconds, theirs = time.process_time() - began, psi @ operator.to_sparse() @ psi
    (least,) = nk.exact.lanczos_ed(operator)
    print(f"{shape} | NetKet | {seconds:.1f} s | error {1 - theirs / least:.1e}", flush=True)

    H, seen = physics.Heisenberg.lattice(shape), []
    matrix, began = exact.matrix(H), time.process_time()
    physics.ground_state(
        H,
        callback=lambda state: seen.append((time.process_time() - began, state)),
        verbose=False,
        random_state=0,
    )
    whole = time.process_time() - began

    def energy(state: physics.QuantumState) -> float:
        psi = state.amplitudes()
        return psi @ matrix @ psi

    level = next((seconds for seconds, state in seen[9::10] if energy(state) <= theirs), np.inf)
    error = 1 - energy(seen[-1][1]) / least
    print(f"{shape} | nade | level after {level:.1f} s | {whole:.1f} s | error {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("check", "race"))
    parser.add_argument("--steps", type=int, default=300, help="of NetKet")
    args = parser.parse_args()
    if args.job == "check":
        check()
    else:
        for shape in ((16,), (4, 4)):
            race(shape, args.steps)


if __name__ == "__main__":
    main()
