import matplotlib
import numpy as np
import pytest

import nade

matplotlib.use("agg")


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
        heights, np.bincount(trips.start.dt.weekday, minlength=7) / len(trips)
    )
