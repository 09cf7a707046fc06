import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from sklearn.utils import estimator_checks

from nade import NADE, NADEEnsemble

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_hidden": 8, "max_iter": 2, "random_state": 0}
MEMBER = NADE(0, solver="adam", max_iter=1, early_stopping=False, random_state=0)


@estimator_checks.parametrize_with_checks([NADE(**SHORT)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(
    [NADE(**SHORT, binarize=0.5), NADEEnsemble(MEMBER, n_orderings=2)]
)
def test_estimator_checks_of_variants(estimator, check):
    check(estimator)


def test_column_name_checks():
    estimator_checks.check_dataframe_column_names_consistency("NADE", NADE(**SHORT))


@pytest.mark.slow
def test_grid_search_in_processes_over_a_pipeline(bits):
    pipeline = make_pipeline(
        Binarizer(threshold=0.5), NADE(direct=False, max_iter=10, random_state=0)
    )
    search = GridSearchCV(pipeline, {"nade__n_hidden": [0, 16]}, cv=2, n_jobs=2).fit(bits * 0.9)
    assert search.best_params_ == {"nade__n_hidden": 16}


def test_cross_validation_survives_a_rare_label_and_a_lone_gap(people):
    rare = people[:300].copy()
    rare.loc[0, "job"], rare.loc[299, "income"] = "astronaut", np.nan
    assert np.isfinite(cross_val_score(NADE(**SHORT), rare, cv=2, error_score="raise")).all()
