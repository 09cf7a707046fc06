import matplotlib
import numpy as np
import pandas as pd
import pytest
import twin
from deep_twin import jittered
from scipy import sparse

import nade

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    nade.plot._pyplot().close("all")


def test_learning_curve(people_model, teacher):
    (line,) = nade.plot.learning_curve(people_model).lines
    np.testing.assert_array_equal(line.get_ydata(), people_model.validation_scores_)
    with pytest.raises(ValueError, match="no validation scores"):
        nade.plot.learning_curve(teacher)


def test_compare_shows_data_beside_samples(people_model, people):
    figure = nade.plot.compare(people_model, people, random_state=0)
    assert [ax.get_title() for ax in figure.axes][:9] == [*people.columns, "income against age"]
    data, samples = ([bar.get_height() for bar in bars] for bars in figure.axes[4].containers)
    assert data[1] == people["owner"].mean() == pytest.approx(samples[1], abs=0.05)
    assert len(nade.plot.compare(people_model, people, columns=["age"]).axes) == 1


def test_compare_shows_the_hours_and_weekdays_of_times_and_the_lag_between_two(trips, trips_model):
    figure = nade.plot.compare(trips_model, trips, columns=["start", ("start", "end")])
    whole, hours, weekdays, lags = figure.axes
    assert (whole.get_title(), lags.get_title()) == ("start", "end - start, minutes")
    shares, edges, _ = hours.patches[0].get_data()
    np.testing.assert_allclose(shares, np.histogram(trips.start.dt.hour, edges)[0] / len(trips))
    heights = [bar.get_height() for bar in weekdays.containers[0]]
    np.testing.assert_allclose(
        heights, np.bincount(trips.start.dt.day_of_week, minlength=7) / len(trips)
    )


def shown(figure):
    return np.array([ax.images[0].get_array() for ax in figure.axes])


@pytest.mark.parametrize("shape", [(2, 6), (2, 2, 3), (2, 3, 2)])
def test_samples_are_shown_on_the_scale_of_the_data(shape):
    model = jittered(np.random.default_rng(0).integers(10, 111, (300, 12)), image_shape=shape)
    images = shown(nade.plot.samples(model, 9, random_state=0))
    expected = (model.sample(9, 0).reshape(9, *shape[:2], -1) - 10) / 100
    if shape[-1] != 3:
        expected = np.concatenate(np.split(expected, expected.shape[3], 3), 2).repeat(3, 3)
    np.testing.assert_allclose(images, expected)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("deep", [True, False])
def test_completions_keep_the_top_half_and_draw_the_bottom(form, deep):
    X = twin.random_rows(50, 12)
    shallow = nade.NADE(2, max_iter=1, early_stopping=False, random_state=0)
    model = jittered(form(X), image_shape=(4, 3)) if deep else shallow.fit(form(X))
    options = {"n_draws": 2, "random_state": 0, "image_shape": None if deep else (4, 3)}
    images = shown(nade.plot.completions(model, form(X[:3]), **options))
    data, given, one, other = images[..., 0].reshape(4, 3, 12)
    np.testing.assert_array_equal(data, X[:3])
    for row in (given, one, other):
        np.testing.assert_array_equal(row[:, :6], X[:3, :6])
    assert not np.isin(given[:, 6:], [0, 1]).any()
    assert np.isin([one, other], [0, 1]).all()
    assert (one != other).any()


def test_what_is_no_image_is_refused(teacher, people_model):
    for shape in (None, (3, 3), (-2, -5), 10):
        with pytest.raises(ValueError, match="image_shape"):
            nade.plot.samples(teacher, image_shape=shape)
    with pytest.raises(ValueError, match="'job' is no pixel"):
        nade.plot.samples(people_model, image_shape=(2, 4))


def test_compare_shows_constant_times_local_hours_and_the_labels_of_a_pair():
    noon = pd.Timestamp("2024-03-31 12:30", tz="Europe/Paris")
    X = pd.DataFrame({"at": noon, "wait": pd.Timedelta("1h"), "shop": ["north", "south"] * 10})
    model = nade.NADE(4, max_iter=1, early_stopping=False, random_state=0).fit(X)
    figure = nade.plot.compare(model, X, columns=["at", "wait", ("shop", "at")], random_state=0)
    panels = {ax.get_title(): ax for ax in figure.axes}
    assert list(panels["at: hour"].patches[0].get_data().edges) == [11.5, 12.5]
    assert [t.get_text() for t in panels["at against shop"].get_xticklabels()] == ["north", "south"]
    assert "wait, hours" in panels
