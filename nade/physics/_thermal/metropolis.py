"""Exact Markov chain Monte Carlo, with a learnt distribution for its proposals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._estimators.autoregressive import Autoregressive, model_of
from nade._io.file import Saveable
from nade._utils.arrays import Array, Doubles
from nade._utils.estimate import Estimate
from nade._utils.options import check_count, check_jobs, check_number, draw_seed, generator, is_auto
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade._utils.warnings import warn_user
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.classical import Energy, Ising, as_energy
from nade.physics._models.spins import Bits, SpinFunction, Spins, observe, spin_bits, to_spins
from nade.physics._states.state import SPINS_AT_ONCE, State
from nade.physics._states.statistics import autocorrelation_time, chain_mean
from nade.physics._training.loop import steps_bar

stored("Estimate")(Estimate)  # of the acceptance

FEWEST_WARMUP_STEPS = 100
# Shorter chains, in autocorrelation times, underestimate that time and so their errors.
FEWEST_TIMES = 20


@stored("physics.Chains")
@dataclass(frozen=True, eq=False, repr=False)
class Chains(Saveable):
    """What ``metropolis`` returns.

    Attributes
    ----------
    samples : int32 array of -1 and +1, of shape (n_steps, n_chains, n_sites)
    energies : float64 array of shape (n_steps, n_chains)
    acceptance : Estimate or None
        The share of the state's proposals that were accepted, if there was a state.

    See Also
    --------
    metropolis : Runs them.
    ThermalState : Independent draws, with weights in place of a chain.

    References
    ----------
    Wu, Wang and Zhang, "Solving statistical mechanics using variational autoregressive networks",
    Physical Review Letters 122, 2019.

    Examples
    --------
    >>> from nade import physics
    >>> H = physics.Ising([[0, 1], [1, 0]])
    >>> chains = physics.metropolis(None, H, 0.7, n_steps=200, verbose=False, random_state=0)
    >>> print(f"{chains.energy().value:.1f}")  # -tanh 0.7
    -0.6
    """

    samples: Spins
    energies: Doubles
    acceptance: Estimate | None

    def energy(self) -> Estimate:
        """The mean energy, with an error that allows for autocorrelation.

        Returns
        -------
        Estimate
        """
        return chain_mean(self.energies)

    def expect(self, f: SpinFunction) -> Estimate:
        """The mean of an observable, with an error that allows for autocorrelation.

        Parameters
        ----------
        f : callable
            From spins of shape (n_rows, n_sites) to n_rows numbers, or to an array for each row.

        Returns
        -------
        Estimate
        """
        return chain_mean(self._series(f))

    def autocorrelation_time(self, f: SpinFunction | None = None) -> Estimate:
        """The steps for each independent sample: 1 + 2 sum_t rho(t), and at least 1.

        Parameters
        ----------
        f : callable, optional
            An observable, as for ``expect``. By default the energy.

        Returns
        -------
        Estimate
        """
        return autocorrelation_time(self.energies if f is None else self._series(f))

    def __repr__(self) -> str:
        return "<Chains: {} steps, {} chains, {} sites>".format(*self.samples.shape)

    def _series(self, f: SpinFunction) -> Doubles:
        n_sites = self.samples.shape[2]
        rows = self.samples.reshape(-1, n_sites)
        chunks = chunk_slices(len(rows), max(1, SPINS_AT_ONCE // n_sites))
        values = [observe(f, spin_bits(rows[chunk], n_sites)) for chunk in chunks]
        return np.concatenate(values).reshape(*self.energies.shape, *values[0].shape[1:])


def metropolis(
    state: State | Autoregressive | None,
    H: Ising | SpinFunction,
    beta: float,
    *,
    n_steps: int = 1000,
    n_chains: int = 64,
    n_sweeps: int = 1,
    n_warmup: int | str = "auto",
    n_sites: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
    random_state: Any = None,
) -> Chains:
    """Sample exp(-beta H) by Metropolis-Hastings. A poor state slows the chains but adds no bias.

    Each step is ``n_sweeps`` single-spin sweeps, then a proposal of a whole new configuration.
    Ctrl-C returns the steps so far, with a warning.

    Parameters
    ----------
    state : ThermalState, QuantumState, NADE, NADEEnsemble or None
        The proposals. A NADE must have been fitted to -1/+1 spins, or to bits with 0 for spin +1.
        With None, the chains only sweep.
    H : Ising or callable
        As for ``thermal_state``. Sweeps of a function call it once for each site.
    beta : float
        The inverse temperature.
    n_steps : int, default=1000
        The steps to record.
    n_chains : int, default=64
        Independent chains, run side by side.
    n_sweeps : int, default=1
        Sweeps between two proposals.
    n_warmup : int or "auto", default="auto"
        Steps to discard first. "auto" is a tenth of ``n_steps``, and at least 100.
    n_sites : int, optional
        Needed if H is a function and there is no state.
    n_jobs : int, optional
        Threads. The result does not depend on it.
    verbose : bool, default=True
        Whether a run of more than a few seconds shows a progress bar.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    Chains

    Warns
    -----
    ConvergenceWarning
        If the chains are short beside the energy's autocorrelation time, or most of them never
        move or never accept a proposal.
    """
    proposal = _as_proposal(state)
    energy = as_energy(H, proposal.n_sites if proposal and n_sites is None else n_sites)
    if proposal and proposal.n_sites != energy.n_sites:
        raise ValueError(f"The state has {proposal.n_sites} sites, but H has {energy.n_sites}.")
    check_number("beta", beta, least=0)
    check_count("n_steps", n_steps)
    check_count("n_chains", n_chains, least=1 if n_steps > 1 else 2)
    check_count("n_sweeps", n_sweeps, least=0 if proposal else 1)
    if not n_sweeps and isinstance(proposal, Distribution) and proposal.confined:
        raise ValueError(
            "The state is confined to a sector or a symmetry's character, so its proposals alone "
            "cannot reach every configuration. n_sweeps must be at least 1."
        )
    warmup: Any = max(FEWEST_WARMUP_STEPS, n_steps // 10) if is_auto(n_warmup) else n_warmup
    check_count("n_warmup", warmup, least=0)
    check_jobs(n_jobs)

    samples = np.empty((n_steps, n_chains, energy.n_sites), np.uint8)
    energies, accepted = np.empty((2, n_steps, n_chains))
    n_done = 0
    with Workers(n_jobs) as workers, steps_bar("metropolis", warmup + n_steps, verbose) as bar:
        sampler = Sampler(proposal, energy, float(beta), n_chains, generator(random_state), workers)
        try:
            for step in range(-warmup, n_steps):
                moved = sampler.step(n_sweeps)
                if step >= 0:
                    samples[step], energies[step], accepted[step] = (
                        sampler.bits,
                        sampler.energies,
                        moved,
                    )
                    n_done += 1
                bar.update()
        except KeyboardInterrupt:
            if n_done < 2:
                raise
            warn_user(f"Interrupted after {n_done} steps.")
    acceptance = chain_mean(accepted[:n_done]) if proposal else None
    chains = Chains(to_spins(samples[:n_done]), energies[:n_done], acceptance)
    if warning := _convergence_warning(chains, accepted[:n_done]):
        warn_user(warning)
    return chains


def _convergence_warning(chains: Chains, accepted: Doubles) -> str | None:
    n_steps, time = len(accepted), chains.autocorrelation_time().value
    if time > max(2, n_steps / FEWEST_TIMES):
        return (
            f"The energy's autocorrelation time is at least {time:.0f} steps, so {n_steps} steps "
            "have not converged. Raise n_steps, or train the state further."
        )
    if n_steps < FEWEST_TIMES:
        return None
    # Reversing every spin is no news of a chain's valley.
    overlaps = np.abs(np.einsum("tci,ci->tc", chains.samples, chains.samples[0]))
    n_sites = chains.samples.shape[2]
    if n_sites > 1 and (frozen := np.mean((overlaps == n_sites).all(axis=0))) > 0.5:
        return (
            f"{frozen:.0%} of the chains never left their start in {n_steps} steps, so they cannot "
            "tell whether it is the right valley. Propose from a thermal_state of this H, at "
            "this beta or a smaller one."
        )
    if chains.acceptance is not None and (deaf := np.mean(~accepted.any(axis=0))) > 0.5:
        return (
            f"{deaf:.0%} of the chains never accepted a proposal, so they move by single flips "
            "alone and may miss whole modes. Train the state further, on this H and this beta."
        )
    return None


class FittedProposal:
    """A NADE or an ensemble, with the methods of a Distribution"""

    def __init__(self, estimator: Autoregressive) -> None:
        self.model = model_of(estimator)
        if self.model.columns.context:
            raise ValueError("A proposal must draw every spin, so it can have no context.")
        for column in self.model.columns:
            if not column.is_numeric_binary or column.missing:
                raise ValueError(
                    "Proposals need a model fitted to -1/+1 spins or 0/1 bits, but its column "
                    f"{column.name!r} is {column.kind}, with the labels {column.labels}."
                )
        self.n_sites = len(self.model.columns)
        # A cell is the index of its label, and the label -1 comes first.
        self.inverted = np.array([column.labels[0] == -1 for column in self.model.columns])

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        bits: Bits = self.model.network.sample(n_rows, draw_seed(rng), workers) ^ self.inverted
        return bits

    def score(self, bits: Bits, workers: Workers) -> Doubles:
        return self.model.network.score(bits ^ self.inverted, workers)


class Sampler:
    """The current configuration of every chain"""

    def __init__(
        self,
        proposal: Distribution | FittedProposal | None,
        energy: Energy,
        beta: float,
        n_chains: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.proposal, self.energy, self.beta = proposal, energy, beta
        self.rng, self.workers = rng, workers
        self.bits = (
            proposal.sample(n_chains, rng, workers)
            if proposal
            else rng.integers(2, size=(n_chains, energy.n_sites), dtype=np.uint8)
        )
        self.energies = energy._energies(self.bits)

    def step(self, n_sweeps: int) -> Array:
        """Returns which chains accepted their proposal."""
        n_chains = len(self.bits)
        self.energy._sweep(self.bits, self.beta, n_sweeps, self.rng, self.workers)
        if self.proposal is None:
            self.energies = self.energy._energies(self.bits)
            return np.zeros(n_chains, bool)
        both = np.concatenate([self.bits, self.proposal.sample(n_chains, self.rng, self.workers)])
        energies = self.energy._energies(both)
        log_weights = -self.beta * energies - self.proposal.score(both, self.workers)
        # Accept with probability min(1, w(new) / w(old)), where w = exp(-beta E) / q.
        loss = log_weights[:n_chains] - log_weights[n_chains:]
        accepted: Array = self.rng.standard_exponential(n_chains) > loss
        kept = np.arange(n_chains) + n_chains * accepted
        self.bits, self.energies = both[kept], energies[kept]
        return accepted


def _as_proposal(state: Any) -> Distribution | FittedProposal | None:
    if isinstance(state, State):
        return state._distribution
    if isinstance(state, Autoregressive):
        return FittedProposal(state)
    if state is not None:
        raise TypeError(f"state must be a state, a NADE or None; got {type(state).__name__}.")
    return None
