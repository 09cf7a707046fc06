"""Sums and matrices of Hamiltonians, what their terms say exactly, and NetKet's conventions."""

import itertools
from types import SimpleNamespace

import dense
import numpy as np
import pytest

import nade
from nade.physics import Heisenberg, Ising, PauliSum, TransverseIsing, ground_state
from nade.physics._ground.problem import Problem

GLASS = Ising(dense.random_couplings(4, 0), h=[0.1, -0.2, 0, 0.4])
MODELS = [
    GLASS,
    TransverseIsing(Ising.lattice((2, 2)), [1, 2, -3, 0]),
    Heisenberg.lattice((2, 2), delta=0.5),
    Heisenberg(dense.random_couplings(4, 1)),
    PauliSum({"XYIZ": 0.3, "IIII": -2, "ZZII": 1}),
]


def matrix_of(H):
    if isinstance(H, Ising):
        return np.diag(H.energy(dense.all_spins(H.n_sites)))
    return dense.hamiltonian(H)


def problem_of(H, magnetization=None):
    return Problem(H, magnetization, "auto")


@pytest.mark.parametrize(("first", "second"), list(itertools.product(MODELS, repeat=2)))
def test_the_matrix_of_a_sum_is_the_sum_of_the_matrices(first, second):
    found = (first + second).to_sparse().toarray()
    np.testing.assert_allclose(found, matrix_of(first) + matrix_of(second), atol=1e-12)


def test_a_sum_keeps_its_class_and_lattice_where_it_can(tmp_path):
    classical, transverse, exchange = MODELS[:3]
    assert type(classical + classical) is Ising
    assert type(classical + transverse) is TransverseIsing
    assert type(sum([exchange, exchange])) is Heisenberg
    (exchange + classical).save(tmp_path / "sum")
    loaded = nade.load(tmp_path / "sum")
    assert type(loaded) is PauliSum and loaded.shape == (2, 2)


def test_bad_sums_and_matrices_are_refused():
    with pytest.raises(ValueError, match="4 and 5 sites"):
        GLASS + Ising.lattice(5)
    with pytest.raises(TypeError):
        MODELS[1] + "XXII"
    with pytest.raises(ValueError, match="too many"):
        Heisenberg.lattice(30).to_sparse()


def test_a_large_constant_hides_no_element():
    assert PauliSum({"X": 1e-3, "I": 1e12}).to_sparse()[0, 1] == 1e-3


def on_one_pattern(first, n_sites):
    """A string on the first sites, times the projector onto one pattern of the next nine"""
    return {
        (first + "".join(word)).ljust(n_sites, "I"): (-1) ** word[::2].count("Z") / 2**9
        for word in itertools.product("IZ", repeat=9)
    }


def test_a_term_that_acts_on_few_rows_is_not_missed():
    ring = TransverseIsing(Ising.lattice(30), 0.5)
    marked = problem_of(ring + PauliSum(on_one_pattern("", 30)))
    known = marked.invariances(marked.space)
    assert not known.flip and len(known.pool) == 2  # the pattern is its own mirror image
    assert marked.rule.exact and not problem_of(ring + PauliSum(on_one_pattern("X", 30))).rule.exact
    with pytest.raises(ValueError, match="does not conserve"):
        problem_of(Heisenberg.lattice(30) + PauliSum(on_one_pattern("X", 30)), 0)


@pytest.mark.parametrize("labels", [(1, -1), (-1, 1), (0, 1)])
def test_the_first_local_state_of_a_foreign_operator_is_spin_up(labels):
    matrix = dense.hamiltonian(PauliSum({"ZI": -1, "IZ": 1, "XI": -0.1, "IX": -0.1}))
    state = ground_state(dense.Foreign(matrix, labels), n_steps=60, random_state=0)
    assert abs(state.amplitudes()[0b01]) > 0.99


@pytest.mark.parametrize("labels", [(1, -1), (-1, 1), (0, 1)])
def test_a_foreign_operator_is_never_asked_outside_its_space(labels):
    class Confined(dense.Foreign):
        def get_conn_padded(self, rows):
            assert (rows.sum(axis=1) == total).all()
            return super().get_conn_padded(rows)

    total = 3 * labels[0] + labels[1]
    H = Confined(dense.hamiltonian(Heisenberg.lattice(4)), labels)
    H.hilbert.constrained, H.hilbert.constraint = True, SimpleNamespace(sum_value=total)
    state = ground_state(H, n_steps=40, random_state=0)
    assert (state.sample(10, 0).sum(axis=1) == 2).all()
    assert state.energy(100, 0).value == pytest.approx(-4, abs=1e-3)
    with pytest.raises(ValueError, match="magnetization 2"):
        ground_state(Heisenberg.lattice(4), n_steps=0).energy(H=H)
