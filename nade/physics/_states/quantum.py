"""A pure state of qubits, and what can be measured on it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.cached import cached_property
from nade._utils.estimate import Estimate
from nade._utils.options import check_count, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade._utils.warnings import warn_user
from nade.physics._ansatz.wavefunction import Phase, Wavefunction
from nade.physics._models.operators import Operator, as_operator
from nade.physics._models.spins import Bits, SpinFunction, count_states, enumerated, observe
from nade.physics._states.state import N_SAMPLES, State
from nade.physics._states.statistics import Importance, estimate, mean

# The logarithm of a mean is close enough to normal only while the mean is this many errors from 0.
LEAST_PURITY_ERRORS = 4
STATES_AT_ONCE = 2**15
# Replicas are compared on the same draws, of which so many show their differences.
N_SHARED_DRAWS = 4096


class Replicator(Protocol):
    """Gives other results that training might as well have had. Their scatter is its error."""

    def replicas(self, psi: Wavefunction, workers: Workers) -> list[Wavefunction]: ...


@stored("physics.QuantumState")
@dataclass(frozen=True, eq=False, repr=False)
class QuantumState(State):
    """A normalised wavefunction, as ``ground_state`` and ``reconstruct`` return it.

    ``sample`` measures it in the Z basis, and ``score_samples`` is log |psi|^2. Error bars cover
    the sampling of this state and, after ``reconstruct``, the noise of the shots. They do not cover
    what the network could not learn.
    """

    _phase: Phase
    _model: Operator | None
    _bootstrap: Replicator | None = None

    def energy(
        self,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        H: Any = None,
    ) -> Estimate:
        """<H>, an upper bound on the ground-state energy.

        Parameters
        ----------
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional
        H : TransverseIsing, Heisenberg, PauliSum or operator, optional
            By default, the one that ``ground_state`` was given.

        Returns
        -------
        Estimate
        """
        model = self._operator(H)
        return self._estimate(
            lambda psi, bits, workers: psi.local_energies(model, bits, workers),
            n_samples,
            random_state,
        )

    def energy_variance(
        self,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        H: Any = None,
    ) -> Estimate:
        """<H^2> - <H>^2, which is 0 for an eigenstate.

        Parameters
        ----------
        n_samples, random_state, H
            As for ``energy``.

        Returns
        -------
        Estimate
        """
        model = self._operator(H)

        def squares(pairs: Array, weights: Doubles) -> Doubles:
            psi, applied = pairs.T
            energy = np.sum(weights * psi.conj() * applied).real / np.sum(
                weights * np.abs(psi) ** 2
            )
            deviations: Doubles = np.sum(np.abs(applied - energy * psi) ** 2, axis=0)
            return deviations * (len(pairs) / (len(pairs) - 1))

        return self._estimate(
            lambda psi, bits, workers: psi.with_applied(model, bits, workers),
            n_samples,
            random_state,
            summands=squares,
        )

    def expect(
        self, f: SpinFunction, n_samples: int = N_SAMPLES, random_state: Any = None
    ) -> Estimate:
        """The mean of an observable that is diagonal in the Z basis.

        Parameters
        ----------
        f : callable
            From spins of shape (n_rows, n_sites) to n_rows numbers, or to an array for each row.
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
        """
        return self._estimate(lambda psi, bits, workers: observe(f, bits), n_samples, random_state)

    def pauli(
        self,
        operator: str | Mapping[int, str],
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
    ) -> Estimate:
        """The mean of a product of Pauli matrices.

        Parameters
        ----------
        operator : str or dict
            One of I, X, Y and Z for each site, as in ``"XIZY"``, or ``{site: letter}``.
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
        """
        letters = self._letters(operator)
        flipped, signed = np.isin(letters, ("X", "Y")), np.isin(letters, ("Y", "Z"))
        # <s|Y|-s> = -i s
        factor = (-1j) ** (np.count_nonzero(letters == "Y") % 4)

        def local(psi: Wavefunction, bits: Bits, workers: Workers) -> Array:
            signs = 1 - 2.0 * (bits[:, signed].sum(axis=1) % 2)
            values: Array = factor * signs * _ratios(psi, bits ^ flipped, bits, 1, workers)
            return values

        return self._estimate(local, n_samples, random_state)

    def renyi2(self, sites: Any, n_samples: int = N_SAMPLES, random_state: Any = None) -> Estimate:
        """The entanglement entropy -log Tr rho^2 of some sites, in nats, by the swap estimator.

        Parameters
        ----------
        sites : sequence of int
            The subsystem. The other sites are traced out.
        n_samples : int, default=50000
            Pairs of draws. The error is up to exp(entropy) / sqrt(n_samples).
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
        """
        region = self._sites(sites)

        def swap(psi: Wavefunction, bits: Bits, workers: Workers) -> Array:
            swapped = bits.copy()
            swapped[:, region] = np.roll(bits[:, region], len(bits) // 2, axis=0)
            return _ratios(psi, swapped, bits, 2, workers)

        purity = self._estimate(swap, n_samples, random_state, group=2)
        if purity.value <= LEAST_PURITY_ERRORS * purity.error:
            warn_user(
                f"The purity, {purity}, is too near 0 for its logarithm to be trusted. "
                "Raise n_samples, or take fewer sites.",
            )
        if purity.value <= 0:
            return Estimate(math.inf, math.inf)
        return Estimate(-math.log(purity.value), purity.error / purity.value)

    def amplitudes(self) -> Array:
        """The whole wavefunction, for at most 24 sites.

        Returns
        -------
        array of shape (2 ** n_sites,)
            Site 0 is the most significant bit of the index, and bit 0 is spin +1. Complex, with an
            arbitrary global phase, if the state has a learnt phase; otherwise real.
        """
        parts = []
        with Workers(self._n_jobs) as workers:
            for span in chunk_slices(count_states(self.n_sites), STATES_AT_ONCE):
                logs, turns = self._psi.polar(enumerated(span, self.n_sites), workers)
                parts.append(np.exp(logs) * turns)
        amplitudes: Array = np.concatenate(parts)
        return amplitudes / math.sqrt(np.sum(np.abs(amplitudes) ** 2))

    def fidelity(self, psi: Any) -> float:
        """The squared overlap |<psi|state>|^2, summed exactly.

        Parameters
        ----------
        psi : real or complex array of shape (2 ** n_sites,)
            In the order of ``amplitudes``. It need not be normalised.

        Returns
        -------
        float
        """
        shape, psi = (count_states(self.n_sites),), np.asarray(psi)
        if psi.shape != shape:
            raise ValueError(f"psi must have shape {shape}; got {psi.shape}.")
        if psi.dtype.kind not in "biufc" or not np.isfinite(psi).all() or not psi.any():
            raise ValueError("psi must be finite numbers that are not all zero.")
        psi = psi.astype(np.complex128) / np.abs(psi).max()
        return float(abs(np.sum(psi.conj() * self.amplitudes())) ** 2 / np.sum(np.abs(psi) ** 2))

    @property
    def _psi(self) -> Wavefunction:
        return Wavefunction(self._distribution, self._phase)

    @cached_property
    def _replicas(self) -> list[Wavefunction]:
        if self._bootstrap is None:
            return []
        with Workers(self._n_jobs) as workers:
            return self._bootstrap.replicas(self._psi, workers)

    def _estimate(
        self,
        local: Callable[[Wavefunction, Bits, Workers], Array],
        n_samples: int,
        random_state: Any,
        group: int = 1,
        summands: Callable[[Array, Doubles], Doubles] = lambda values, weights: values.real,
    ) -> Estimate:
        """The mean of the summands of some local values. Its variance gains the replicas' mean
        square distance from this state."""
        check_count("n_samples", n_samples, least=2)
        rng = generator(random_state)
        values = np.concatenate(self._measure(partial(local, self._psi), n_samples, rng, group))
        found = mean(summands(values, np.ones(len(values))))
        if not self._replicas:
            return found
        with Workers(self._n_jobs) as workers:
            bits = self._distribution.sample(group * min(n_samples, N_SHARED_DRAWS), rng, workers)
            log_q, figures = self._distribution.score(bits, workers), []
            for psi in (self._psi, *self._replicas):
                log_weights = (psi.q.score(bits, workers) - log_q).reshape(group, -1).sum(axis=0)
                importance = Importance(log_weights)
                own = summands(local(psi, bits, workers), importance.weights)
                figures.append(importance.mean(own).value)
        variance = np.mean(np.square(np.subtract(figures[1:], figures[0])), axis=0)
        return estimate(found.value, np.sqrt(found.error**2 + variance))

    def _operator(self, H: Any) -> Operator:
        model = self._model if H is None else as_operator(H)
        if model is None:
            raise ValueError("A reconstructed state has no Hamiltonian. Pass one as H=.")
        if model.n_sites != self.n_sites:
            raise ValueError(f"H must have {self.n_sites} sites; got {model!r}.")
        return model

    def _sites(self, sites: Any) -> Indices:
        array = np.array(list(sites) if np.iterable(sites) else sites)
        if (
            array.ndim != 1
            or (array.size and array.dtype.kind not in "iu")
            or len(np.intersect1d(array, np.arange(self.n_sites))) != len(array)
        ):
            raise ValueError(
                f"Sites must be a list of distinct integers from 0 to {self.n_sites - 1}; "
                f"got {sites!r}."
            )
        return array.astype(np.intp)

    def _letters(self, operator: Any) -> Array:
        letters = np.full(self.n_sites, "I", object)
        if isinstance(operator, Mapping):
            letters[self._sites(list(operator))] = list(operator.values())
        elif isinstance(operator, str) and len(operator) == self.n_sites:
            letters[:] = list(operator)
        else:
            raise ValueError(
                f"operator must be a string of {self.n_sites} letters, or a dict from sites to "
                f"letters; got {operator!r}."
            )
        if unknown := [letter for letter in letters if letter not in ("I", "X", "Y", "Z")]:
            raise ValueError(f"Unknown Pauli letter {unknown[0]!r}: expected I, X, Y or Z.")
        return letters.astype(str)


def _ratios(psi: Wavefunction, above: Bits, below: Bits, n_copies: int, workers: Workers) -> Array:
    """r = psi(above) / psi(below), multiplied over the copies that the rows are cut into, times
    2 / (1 + |r|^2). A flip or a swap is its own inverse, so that factor changes no mean, and
    it bounds a ratio whose rare, large values an error bar would miss."""
    (logs, turns), (own_logs, own_turns) = psi.polar(above, workers), psi.polar(below, workers)
    smaller = np.exp(-np.abs((logs - own_logs).reshape(n_copies, -1).sum(axis=0)))  # of |r|, 1/|r|
    turns = (turns / own_turns).reshape(n_copies, -1).prod(axis=0)
    ratios: Array = 2 * smaller / (1 + smaller**2) * turns
    return ratios
