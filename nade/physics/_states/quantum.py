"""A state of qubits, and what can be measured on it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.estimate import Estimate
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade._utils.warnings import warn_user
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.wavefunction import Phase, Wavefunction
from nade.physics._models.operators import Operator, as_operator
from nade.physics._models.spins import Bits, SpinFunction, count_states, enumerated, observe
from nade.physics._states.dense import MOST_MATRIX_SITES, Factored, factor_of
from nade.physics._states.state import N_SAMPLES, State
from nade.physics._states.statistics import mean

# The logarithm of a mean is close enough to normal only while the mean is this many errors from 0.
LEAST_PURITY_ERRORS = 4
STATES_AT_ONCE = 2**15
# States are compared on the same draws, of which so many show their differences.
N_SHARED_DRAWS = 4096
# One wavefunction stands for a mixed state only if it has this much of the weight.
LEAST_PRINCIPAL_WEIGHT = 0.95


class Measurable(Protocol):
    """A pure or a mixed state, as estimators see it. ``Wavefunction`` defines each member."""

    @property
    def q(self) -> Distribution: ...

    def coherences(self, above: Bits, below: Bits, workers: Workers) -> tuple[Doubles, Array]: ...

    def local_energies(self, H: Operator, bits: Bits, workers: Workers) -> Array: ...

    def with_applied(self, H: Operator, bits: Bits, workers: Workers) -> Array: ...


@stored("physics.QuantumState")
@dataclass(frozen=True, eq=False, repr=False)
class QuantumState(State):
    """A normalised state of qubits, as ``ground_state`` and ``reconstruct`` return it.

    ``sample`` measures it in the Z basis, and ``score_samples`` is the log of that probability.
    Error bars cover the sampling of this state and, after ``reconstruct``, the noise of the shots
    and what their bases leave open.

    See Also
    --------
    ground_state : Trains one on a Hamiltonian.
    reconstruct : Trains one on measurements.

    References
    ----------
    Sharir et al., "Deep autoregressive models for the efficient variational simulation of many-body
    quantum systems", Physical Review Letters 124, 2020.

    Examples
    --------
    >>> from nade import physics
    >>> H = physics.TransverseIsing(physics.Ising([[0, 3], [3, 0]]), field=2)
    >>> state = physics.ground_state(H, n_steps=100, verbose=False, random_state=0)
    >>> print(f"{state.energy(2000, random_state=0).value:.1f}")
    -5.0
    """

    _phase: Phase
    _model: Operator | None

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

        def local(psi: Measurable, bits: Bits, workers: Workers) -> Array:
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

        def swap(psi: Measurable, bits: Bits, workers: Workers) -> Array:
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
        """The whole wavefunction, for at most 24 sites. Of a mixed state this is the eigenvector
        with the most weight, and it warns if that is under 95%.

        Returns
        -------
        array of shape (2 ** n_sites,)
            Site 0 is the most significant bit of the index, and bit 0 is spin +1. Complex, with an
            arbitrary global phase, if the state has a learnt phase; otherwise real.
        """
        weight, vector = self._factored().principal()
        if weight < LEAST_PRINCIPAL_WEIGHT:
            warn_user(
                f"The state is mixed, and these amplitudes have only {weight:.0%} of its weight. "
                "Use density_matrix()."
            )
        return vector

    def density_matrix(self) -> Array:
        """The whole density matrix, for at most 12 sites.

        Returns
        -------
        array of shape (2 ** n_sites, 2 ** n_sites)
            In the order of ``amplitudes``, with a trace of 1.
        """
        if self.n_sites > MOST_MATRIX_SITES:
            raise ValueError(
                f"{self.n_sites} sites are too many for a density matrix: the limit is "
                f"{MOST_MATRIX_SITES}. Use fidelity, purity or pauli."
            )
        return self._factored().matrix()

    def purity(self) -> float:
        """Tr rho^2, which is 1 for a pure state. A mixed one is summed exactly, up to 24 sites.

        ``renyi2`` of all sites gives minus its logarithm, with an error, at any size.

        Returns
        -------
        float
        """
        return 1.0 if self._is_pure else self._factored().purity()

    def fidelity(self, psi: Any) -> float:
        """<psi|rho|psi>, or Uhlmann's (Tr sqrt(sqrt(psi) rho sqrt(psi)))^2, summed exactly.

        Parameters
        ----------
        psi : real or complex array of shape (2 ** n_sites,) or (2 ** n_sites, 2 ** n_sites)
            A wavefunction or a density matrix, in the order of ``amplitudes``. It need not be
            normalised.

        Returns
        -------
        float
        """
        other = factor_of(psi, count_states(self.n_sites))
        return self._factored().fidelity(other)

    def _factored(self) -> Factored:
        parts = []
        with Workers(self._n_jobs) as workers:
            for chunk in chunk_slices(count_states(self.n_sites), STATES_AT_ONCE):
                logs, turns = self._psi.polar(enumerated(chunk, self.n_sites), workers)
                parts.append(np.exp(logs) * turns)
        amplitudes = np.concatenate(parts)
        return Factored(amplitudes[:, None] / math.sqrt(np.sum(np.abs(amplitudes) ** 2)))

    @property
    def _is_pure(self) -> bool:
        return True

    @property
    def _measurable(self) -> Measurable:
        return self._psi

    @property
    def _psi(self) -> Wavefunction:
        return Wavefunction(self._distribution, self._phase)

    def _estimate(
        self,
        local: Callable[[Measurable, Bits, Workers], Array],
        n_samples: int,
        random_state: Any,
        group: int = 1,
        summands: Callable[[Array, Doubles], Doubles] = lambda values, weights: values.real,
    ) -> Estimate:
        """The mean of the summands of some local values, with the error of its sampling alone"""
        measure = partial(local, self._measurable)
        values = np.concatenate(self._measure(measure, n_samples, random_state, group))
        return mean(summands(values, np.ones(len(values))))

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


def _ratios(psi: Measurable, above: Bits, below: Bits, n_copies: int, workers: Workers) -> Array:
    """r = psi(above) / psi(below), multiplied over the copies that the rows are cut into, times
    2 / (1 + |r|^2). A flip or a swap is its own inverse, so that factor changes no mean, and
    it bounds a ratio whose rare, large values an error bar would miss."""
    logs, turns = psi.coherences(above, below, workers)
    smaller = np.exp(-np.abs(logs.reshape(n_copies, -1).sum(axis=0)))  # of |r| and 1 / |r|
    turns = turns.reshape(n_copies, -1).prod(axis=0)
    ratios: Array = 2 * smaller / (1 + smaller**2) * turns
    return ratios
