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
    assert [ax.get_title() for ax in figure.axes] == people.columns.tolist()
    data, samples = ([bar.get_height() for bar in bars] for bars in figure.axes[4].containers)
    assert data[1] == people["owner"].mean() == pytest.approx(samples[1], abs=0.05)
    assert len(nade.plot.compare(people_model, people, columns=["age"]).axes) == 1
