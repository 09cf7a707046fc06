"""A pure state of qubits, and what can be measured on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._utils.arrays import Array, Indices
from nade._utils.estimate import Estimate
from nade._utils.storage import stored
from nade._utils.threads import Workers, spans
from nade._utils.warnings import warn_user
from nade.physics._operators import TransverseIsing
from nade.physics._spins import Bits, SpinFunction, count_states, enumerated, evaluate
from nade.physics._state import N_SAMPLES, State
from nade.physics._statistics import mean, with_influence
from nade.physics._wavefunction import Phase

# The logarithm of a mean is close enough to normal only while the mean is this many errors from 0.
LEAST_PURITY_ERRORS = 4
STATES_AT_ONCE = 2**15


@stored("physics.QuantumState")
@dataclass(frozen=True, eq=False, repr=False)
class QuantumState(State):
    """A normalised wavefunction, as ``ground_state`` and ``reconstruct`` return it.

    ``sample`` measures it in the Z basis, and ``score_samples`` is log |psi|^2. Error bars cover
    the sampling of this state, not its distance from the state that it approximates.
    """

    _phase: Phase
    _model: TransverseIsing | None

    def energy(
        self,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        H: TransverseIsing | None = None,
    ) -> Estimate:
        """<H>, an upper bound on the ground-state energy.

        Parameters
        ----------
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional
        H : TransverseIsing, optional
            By default, the one that ``ground_state`` was given.

        Returns
        -------
        Estimate
        """
        return mean(self._local_energies(H, n_samples, random_state).real)

    def energy_variance(
        self,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        H: TransverseIsing | None = None,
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
        energies = self._local_energies(H, n_samples, random_state)
        return mean(np.abs(energies - energies.real.mean()) ** 2 * (n_samples / (n_samples - 1)))

    def expect(
        self, f: SpinFunction, n_samples: int = N_SAMPLES, random_state: Any = None
    ) -> Estimate:
        """The mean of an observable that is diagonal in the Z basis.

        Parameters
        ----------
        f : callable
            From spins of shape (n_rows, n_sites) to n_rows numbers.
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
        """
        return mean(self._measure(lambda bits, _: evaluate(f, bits, "f"), n_samples, random_state))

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

        def local(bits: Bits, workers: Workers) -> Array:
            signs = 1 - 2.0 * (bits[:, signed].sum(axis=1) % 2)
            values: Array = factor * signs * self._ratios(bits ^ flipped, bits, 1, workers)
            return values.real

        return mean(self._measure(local, n_samples, random_state))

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

        def swap(bits: Bits, workers: Workers) -> Array:
            swapped = bits.copy()
            swapped[:, region] = np.roll(bits[:, region], len(bits) // 2, axis=0)
            return self._ratios(swapped, bits, 2, workers).real

        swaps = self._measure(swap, n_samples, random_state, group=2)
        purity = mean(swaps)
        if purity.value <= LEAST_PURITY_ERRORS * purity.error:
            warn_user(
                f"The purity, {purity}, is too near 0 for its logarithm to be trusted. "
                "Raise n_samples, or take fewer sites.",
            )
        if purity.value <= 0:
            return Estimate(math.inf, math.inf)
        return with_influence(-math.log(purity.value), swaps / purity.value)

    def amplitudes(self) -> Array:
        """The whole wavefunction, for at most 24 sites.

        Returns
        -------
        array of shape (2 ** n_sites,)
            Site 0 is the most significant bit of the index, and bit 0 is spin +1. Complex, with an
            arbitrary global phase, if the state was learnt from rotated bases; otherwise real.
        """
        parts = []
        with Workers(self._n_jobs) as workers:
            for span in spans(count_states(self.n_sites), STATES_AT_ONCE):
                bits = enumerated(span, self.n_sites)
                moduli = np.exp(self._distribution.score(bits, workers) / 2)
                parts.append(moduli * self._phase.factors(bits, workers))
        amplitudes: Array = np.concatenate(parts)
        # The network's rounding would otherwise let a fidelity pass 1.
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

    def _ratios(self, above: Bits, below: Bits, n_copies: int, workers: Workers) -> Array:
        """r = psi(above) / psi(below), multiplied over the copies that the rows are cut into, times
        2 / (1 + |r|^2). A flip or a swap is its own inverse, so that factor changes no mean, and
        it bounds a ratio whose rare, large values an error bar would miss."""
        score, factors = self._distribution.score, self._phase.factors
        logs = (score(above, workers) - score(below, workers)).reshape(n_copies, -1)
        turns = (factors(above, workers) / factors(below, workers)).reshape(n_copies, -1)
        smaller = np.exp(-np.abs(logs.sum(axis=0)) / 2)  # of |r| and 1 / |r|
        ratios: Array = 2 * smaller / (1 + smaller**2) * turns.prod(axis=0)
        return ratios

    def _local_energies(self, H: Any, n_samples: int, random_state: Any) -> Array:
        model = self._model if H is None else H
        if model is None:
            raise ValueError("A reconstructed state has no Hamiltonian. Pass one as H=.")
        if not isinstance(model, TransverseIsing) or model.n_sites != self.n_sites:
            raise ValueError(f"H must be a TransverseIsing of {self.n_sites} sites; got {model!r}.")

        def local(bits: Bits, workers: Workers) -> Array:
            transverse = transverse_energies(model, self._distribution, self._phase, bits, workers)
            return model.H._energies(bits) + transverse

        return self._measure(local, n_samples, random_state)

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
