"""Quantum states from measurement shots, by maximum likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nade._arrays import Array, Doubles
from nade._network import Network
from nade._options import generator
from nade._solvers.adam import Adam
from nade._solvers.interface import Batch, Penalty
from nade._solvers.natural import NaturalGradient
from nade._solvers.training import Run
from nade._threads import Workers
from nade.physics import _defaults
from nade.physics._distribution import Distribution
from nade.physics._measurements import Likelihood, Measurements, Terms, likelihood
from nade.physics._quantum import QuantumState
from nade.physics._state import History
from nade.physics._training import Options, train, warn
from nade.physics._wavefunction import PHASE_SCALE, Phase

K = dict(l1=1.0, l1v=1.0, l1p=1.0, lr=0.1, damp=3e-3, race=0.2, starts=4, de=0.5, T=1000, H=32, B=512, rad=0.1, sh=0.1, pd=1.0)


def reconstruct(
    shots: Any,
    bases: Any = None,
    *,
    init: QuantumState | None = None,
    solver: str | NaturalGradient | Adam = "auto",
    n_hidden: int | str = "auto",
    n_steps: int | str = "auto",
    batch_size: int | str = "auto",
    callback: Callable[[QuantumState], object] | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
    random_state: Any = None,
) -> QuantumState:
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    data = Measurements(shots, bases)
    rng = generator(random_state)
    settings = options.settings(NaturalGradient(radius=K["rad"], learning_rate=K["lr"], damping=K["damp"]), Adam(0.02))
    from nade._solvers.kronecker import Shrinkage
    sh = Shrinkage(K["sh"], K["sh"], K["sh"], 1.0)
    new = lambda: Run(_defaults.initial_network(data.n_sites, K["H"], rng), settings, rng)
    fits = [[new() for _ in range(1 + data.rotated)] for _ in range(K["starts"] if data.rotated else 1)]
    none = np.zeros(data.n_sites, bool)
    workers = Workers(1)

    def like(nets, terms, de):
        return likelihood(terms, nets[0].score(terms.rows), Phase(none, *nets[1:]).factors(terms.rows, workers), de)

    def step(progress):
        if len(fits) > 1 and progress > K["race"]:
            scores = [like([r.average() for r in f], data.all, 1e-3).value for f in fits]
            if K.get("v"): print(np.round(scores, 4))
            fits[:] = [fits[int(np.argmax(scores))]]
        terms = data.draw(K["B"], rng)
        de = np.interp(progress, (0, K["race"] * 0.8, 0.6), (K["de"], 0.02, 1e-4))
        pace = np.interp(progress, (K["race"], 1), (1, 0.1))
        n = data.n_shots
        for f in fits:
            L = like([r.network for r in f], terms, de)
            f[0].step(Batch(terms.rows, L.by_log_q, L.mass, n, Penalty(K["l1"] / n, K["l1v"] / n), workers, sh), pace)
            if data.rotated:
                p = K["l1p"] / n / 4 / PHASE_SCALE
                f[1].step(Batch(terms.rows, L.by_phase / (4 * PHASE_SCALE) * K["pd"], L.mass, n, Penalty(p, p), workers, sh), pace)
        return -L.value

    def snapshot(history):
        nets = [r.average() for r in fits[0]]
        return QuantumState(Distribution(nets[0], False), history, n_jobs, Phase(none, *nets[1:]), None)

    return train("reconstruct", step, snapshot, History(), K["T"], options)
