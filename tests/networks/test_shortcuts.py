"""One row alone, and a pass that begins at a later site, take shortcuts. Neither may show."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import twin

from nade import NADE
from nade._core.heads import Role
from nade._estimators.autoregressive import model_of
from nade._networks.protocol import Evidence
from nade._utils.threads import SERIAL

KINDS = ["people", "trips", "labels", "bits"]


@pytest.fixture(scope="module")
def cases(people, people_model, trips, trips_model):
    """Each kind of head, and more labels and bits than a kernel takes in one run"""
    rng = np.random.default_rng(0)
    labels = pd.DataFrame({name: rng.integers(n, size=900) for name, n in (("a", 3), ("b", 70))})
    by_label = NADE(20, columns="categorical", max_iter=1, early_stopping=False, random_state=0)
    lower = np.tril(rng.normal(0, 0.1, (270, 270)), -1)
    models = {
        "people": (people_model, people),
        "trips": (trips_model, trips),
        "labels": (by_label.fit(labels), labels),
        "bits": (
            NADE.from_weights(**twin.random_weights(270, 70) | {"V": lower}),
            rng.integers(2, size=(40, 270)),
        ),
    }
    return {
        kind: (model.network, model.columns.encode(model.columns.check(X[:37])).rows)
        for kind, (estimator, X) in models.items()
        for model in [model_of(estimator)]
    }


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_has_the_same_bits_alone_as_in_any_batch(cases, kind, dtype):
    network, rows = cases[kind]
    network = replace(network, theta=network.theta.astype(dtype))
    for method in (network.score, network.score_variables):
        whole = method(rows)
        for size in (1, 2, 9):
            parts = [method(rows[first : first + size]) for first in range(0, len(rows), size)]
            np.testing.assert_array_equal(np.concatenate(parts), whole)
    np.testing.assert_array_equal(network.sample(17, 0), network.sample(32, 0)[:17])


@pytest.mark.parametrize("alike", [False, True], ids=["own beginnings", "one beginning"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_pass_from_a_later_site_has_the_terms_from_there_on(cases, kind, alike):
    network, given = cases[kind]
    network = replace(network, theta=network.theta.astype(np.float64))
    for site in range(0, len(network.order), 1 + len(network.order) // 12):
        rows, before = given.copy(), network.order[:site]
        if alike:
            rows[:, before] = rows[0, before]
        evidence = Evidence(rows, np.full(rows.shape, Role.KNOWN, np.uint8))
        expected = network.score_variables(rows)[:, network.order[site:]].sum(axis=1)
        found = network.complete_from(site, evidence, 0, SERIAL)
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("site", [3, 4])
def test_a_pass_from_a_later_site_has_the_same_bits_in_any_block(site):
    network = model_of(NADE.from_weights(**twin.random_weights(9, 300))).network
    rows = np.tile(twin.random_rows(16, 9), (3, 1))
    evidence = Evidence(rows, np.full(rows.shape, Role.KNOWN, np.uint8))
    first, *later = network.complete_from(site, evidence, 0, SERIAL).reshape(3, 16)
    np.testing.assert_array_equal(later, [first, first])
