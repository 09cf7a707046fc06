"""What a Hamiltonian says of its ground state before any training, and where to start."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.cached import cached_property
from nade._utils.options import is_auto
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.local.network import Local
from nade.physics._ansatz.local.stencil import Stencil, lay_out_windows
from nade.physics._ansatz.projection import PHASE_SCALE, ProjectedState
from nade.physics._ansatz.reversal import odds_of_reversal, with_reversal
from nade.physics._ansatz.start import LOCAL_HIDDEN, initial_local
from nade.physics._ansatz.wavefunction import Phase, Wavefunction
from nade.physics._ground.balanced import Balanced
from nade.physics._ground.defaults import GROUND_REACH, GroundBudget, ground_budget
from nade.physics._ground.exact import ExactSector, solved
from nade.physics._ground.valleys import Valley, lowest_valley
from nade.physics._models.foreign import ForeignOperator
from nade.physics._models.lattices import lattice_of
from nade.physics._models.operators import Heisenberg, Operator
from nade.physics._models.signs import sign_rule, starting_angles
from nade.physics._models.spins import probes
from nade.physics._symmetry import groups
from nade.physics._symmetry.sectors import Sector
from nade.physics._symmetry.symmetries import (
    Invariances,
    Symmetries,
    invariances,
    operator_signature,
)


class Problem:
    """Signs, conservation laws and symmetries come from the Pauli strings of H. A foreign operator
    has none, so its are read off the elements of some probe rows.

    Attributes
    ----------
    balanced : Balanced
    space : Sector
        Where the ground state is asked for.
    sectors : list of Sector
        Those within it that H does not connect, and one of which holds a ground state.
    """

    def __init__(
        self, H: Operator, magnetization: Any, symmetries: Any, n_hidden: int = LOCAL_HIDDEN
    ) -> None:
        self.H, self.n_sites, self.n_hidden = H, H.n_sites, n_hidden
        # Given symmetries are those of H, which gates might not keep.
        with_gates = symmetries is None or is_auto(symmetries)
        self.balanced = Balanced(H, magnetization is None, with_gates)
        terms, n_down = self.balanced.terms, None
        if isinstance(H, ForeignOperator):
            self._cases = probes(H.n_sites, n_down := H.n_down)
            self._found = H._connections(self._cases)
        else:
            self._cases, self._found = terms.cases()
        self._graph = self.balanced.graph
        self._changes = self._found.steps(self._cases).sum(axis=1)
        self.space = self._asked_for(magnetization, n_down)
        self.rule = sign_rule(self._found, H.n_sites)
        signature = None
        if isinstance(H, ForeignOperator):
            signature = operator_signature(H._connections, moduli=self.rule.exact)
        elif self.rule.exact:
            terms = self.rule.applied(terms)
        self._invariances = invariances(signature, H.n_sites, terms, symmetries, n_down)
        self.sectors = self._candidates()
        self.largest = max(self.sectors, key=lambda sector: sector.size)

    @cached_property
    def exact(self) -> dict[Sector, ExactSector]:
        """The sectors that hold a ground state, if the system is small enough to know them"""
        return solved(self.balanced, self.sectors)

    @cached_property
    def valley(self) -> Valley | None:
        """The lowest product state. A foreign operator has no terms to find it from."""
        return None if isinstance(self.H, ForeignOperator) else lowest_valley(self.balanced.terms)

    def bias(self, symmetries: Symmetries) -> Doubles:
        """The lowest valley's spins, as far as these symmetries leave them a mean"""
        if symmetries.flip or self.valley is None:
            return np.zeros(self.n_sites)
        spins: Doubles = self.valley.spins[symmetries.permutations].mean(axis=0)
        return spins

    def budget(self, sector: Sector, rough: bool = False) -> GroundBudget:
        known = self.invariances(sector)
        n_symmetries = max(1, len(known.pool)) * (1 + known.flip)
        return ground_budget(sector, n_symmetries, self.rule.exact, rough)

    def invariances(self, sector: Sector) -> Invariances:
        return self._invariances._replace(flip=self._invariances.flip and sector.survives_flip)

    def plain_start(
        self, sector: Sector, most_copies: int, rng: np.random.Generator, which: int = 0
    ) -> Wavefunction:
        """With the signs of the rule, if it is exact. Otherwise with no symmetry, and with phases
        that go by ``which``: the best classical angles, the rule's, and then random ones."""
        if self.rule.exact:
            symmetries = self.invariances(sector).subgroup(most_copies)
            return self._positive(self._network(sector, rng), symmetries)
        known = self._angles[::-1]
        angles = known[which] if which < len(known) else rng.uniform(-np.pi, np.pi, self.n_sites)
        none = groups.SymmetrySector.trivial(self.n_sites)
        return _projected(self._network(sector, rng), self._phase(angles, rng), none, None)

    def projections(self, psi: Wavefunction) -> list[Wavefunction]:
        """A plain start's parts in each character. An abelian group's leave out no state."""
        if not isinstance(q := psi.q, ProjectedState):
            return [psi]
        known = self.invariances(q.sector)
        group = known.subgroup(self.budget(q.sector).search_copies, abelian=True).permutations
        characters = groups.refinements(
            groups.SymmetrySector.trivial(self.n_sites), group, len(group)
        )
        real = not np.iscomplexobj(self._found.elements)
        return [
            _projected(q.network, q.phase, character, sign)
            for character in groups.inequivalent(characters, known.pool, real)
            for sign in ((1, -1) if known.flip else (None,))
        ]

    def refinements(self, psi: Wavefunction) -> list[Wavefunction]:
        """The same networks, under each character of a larger group that extends theirs"""
        q = psi.q
        if not isinstance(q, ProjectedState):
            return [psi]
        known, step = self.invariances(q.sector), 1 + q.symmetries.flip
        most = len(known.pool) if known.given else self.budget(q.sector).copies // step
        own = groups.SymmetrySector(q.symmetries.permutations, q.characters[::step])
        sign = round(q.characters[1].real) if q.symmetries.flip else None
        return [
            _projected(q.network, q.phase, character, sign)
            for character in groups.refinements(own, known.pool, most)
        ]

    def can_widen(self, network: Any) -> bool:
        """Not one from ``init`` that was laid out for another graph, or is wide already"""
        return (
            isinstance(network, Local)
            and network.n_hidden == LOCAL_HIDDEN
            and network.stencil.sources.shape == self._stencil[1].shape
        )

    def widened(self, psi: Wavefunction, n_hidden: int, rng: np.random.Generator) -> Wavefunction:
        """The same state, with more hidden units, whose outputs start at 0"""

        def grown(network: Any) -> Local:
            stencil = replace(network.stencil, n_hidden=n_hidden)
            theta = initial_local(stencil, self._stencil[1], rng, output_norm=0).theta.copy()
            new, old = stencil.split(theta), network.stencil.split(network.theta)
            for name in ("w", "c", "u"):
                getattr(new, name)[:, : network.n_hidden] = getattr(old, name)[
                    :, : network.n_hidden
                ]
            new.b[:], new.gamma[:], new.v[:] = old.b, old.gamma, old.v
            return Local(stencil, theta)

        q = replace(psi.q, network=grown(psi.q.network))
        if isinstance(q, ProjectedState):
            q = replace(q, phase=grown(q.phase))
        return psi._replace(q=q)

    def adopted(self, psi: Wavefunction) -> Wavefunction | None:
        """Another state as a start, unless it is of a form that this problem's cannot take"""
        q, gates = psi.q, (psi.phase.gates, self.balanced.gates)
        has_ancillas = len(q.network.order) > q.n_sites
        if has_ancillas or q.sector not in self.sectors:
            return None
        known = self.invariances(q.sector)
        if isinstance(q, ProjectedState):
            holds = not self.rule.exact and known.include(q.symmetries)
            holds &= len({None if own is None else own.tobytes() for own in gates}) == 1
            return Wavefunction(q, Phase(np.zeros(self.n_sites, bool))) if holds else None
        if not (self.rule.exact and known.can_continue(q.symmetries)):
            return None
        start = self._positive(q.network, known.subgroup(self.budget(q.sector).copies))
        if known.flip or self.exact:
            return start
        return start._replace(q=with_reversal(start.q, odds_of_reversal(q)))

    def finished(self, q: Distribution) -> Symmetries:
        """What the trained state is averaged over"""
        if isinstance(q, ProjectedState):
            return q.symmetries
        return self.invariances(q.sector).around(q.symmetries, self.budget(q.sector).final_copies)

    def _positive(self, network: Any, symmetries: Symmetries) -> Wavefunction:
        return Wavefunction(Distribution(network, symmetries), Phase(self.rule.negated))

    def _network(self, sector: Sector, rng: np.random.Generator) -> Local:
        stencil, hops = self._stencil
        return initial_local(replace(stencil, sector=sector), hops, rng)

    def _phase(self, angles: Doubles, rng: np.random.Generator) -> Local:
        """Its noise gives every character some weight, but leaves most to the angles' own."""
        noise = min(1.0, 4 / math.sqrt(self.n_sites))
        return initial_local(*self._stencil, rng, angles / PHASE_SCALE, noise)

    @cached_property
    def _stencil(self) -> tuple[Stencil, Doubles]:
        lattice, reach = lattice_of(self._graph, self.H.shape), GROUND_REACH
        return lay_out_windows(self._graph, lattice, self.n_hidden, reach)

    @cached_property
    def _angles(self) -> list[Doubles]:
        return starting_angles(self._found, self._cases, self.rule, np.random.default_rng(0))

    def _asked_for(self, magnetization: Any, n_down: int | None) -> Sector:
        n_sites = self.n_sites
        own = None if n_down is None else n_sites - 2 * n_down
        if magnetization is None and (magnetization := own) is None:
            return Sector(n_sites)
        number = isinstance(magnetization, Real) and not isinstance(magnetization, bool)
        if not number or magnetization not in range(-n_sites, n_sites + 1, 2):
            raise ValueError(
                f"magnetization is the sum of {n_sites} spins of -1 or +1, so it must be an "
                f"{('even', 'odd')[n_sites % 2]} integer from {-n_sites} to {n_sites}; "
                f"got {magnetization!r}."
            )
        if own not in (None, magnetization):
            raise ValueError(f"H's Hilbert space has the magnetization {own}, not {magnetization}.")
        if self._changes.any():
            sites = self._found.flips[np.flatnonzero(self._changes)[0]]
            raise ValueError(
                f"H does not conserve the magnetization: it changes it by flipping the sites "
                f"{sites[sites >= 0].tolist()}. Leave magnetization=None."
            )
        return Sector(n_sites, (n_sites - int(magnetization)) // 2)

    def _candidates(self) -> list[Sector]:
        n_sites, flip = self.n_sites, self._invariances.flip
        if self.space.n_down is not None or not len(self._changes) or (self._changes % 2).any():
            return [self.space]
        if self._changes.any():
            return [Sector(n_sites, parity=odd) for odd in range(1 if flip and n_sites % 2 else 2)]
        if isinstance(self.H, Heisenberg) and self.H.delta == 1:
            return [Sector(n_sites, n_sites // 2)]  # every multiplet has a member there
        return [Sector(n_sites, n) for n in range((n_sites // 2 if flip else n_sites) + 1)]


def _projected(
    network: Any, phase: Local, character: groups.SymmetrySector, flip_sign: int | None
) -> Wavefunction:
    values = character.values if flip_sign is None else np.outer(character.values, [1, flip_sign])
    symmetries = Symmetries(flip_sign is not None, character.group)
    q = ProjectedState(network, symmetries, phase, values.ravel())
    return Wavefunction(q, Phase(np.zeros(q.n_sites, bool)))
