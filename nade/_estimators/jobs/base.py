"""What the jobs share: a density that is cloned, configured and fitted."""

from typing import Any

from sklearn.base import clone

from nade._columns.discovery.inference import requested_kinds
from nade._columns.schema import Columns
from nade._data.tables import Table
from nade._estimators.autoregressive import Autoregressive, reader_of
from nade._estimators.base import Estimator
from nade._estimators.ensemble import NADEEnsemble
from nade._utils.options import draw_seed, generator


class Job(Estimator):
    estimator: Any
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _default(self) -> Autoregressive:
        raise NotImplementedError

    def _template(self) -> Any:
        if not isinstance(self.estimator, Autoregressive | None):
            raise ValueError(
                f"estimator must be a NADE, NADEEnsemble, DeepNADE or None; got {self.estimator!r}."
            )
        return self._default() if self.estimator is None else self.estimator

    def _seed(self) -> int:
        """The job's ``random_state`` wins over its estimator's."""
        template = self._template()
        states = self.random_state, template.random_state, reader_of(template).options.random_state
        return draw_seed(generator(next((s for s in states if s is not None), None)))

    def _kinds(self, table: Table) -> list[str]:
        wanted = reader_of(self._template()).options.columns
        if isinstance(wanted, Columns):
            wanted = [column.kind for column in wanted]
        return requested_kinds(table, wanted)

    def _unfitted(self, seed: int, **options: Any) -> Any:
        density = clone(self._template()).set_params(random_state=seed)
        if isinstance(density, NADEEnsemble):
            return density.set_params(estimator=reader_of(density).options.set_params(**options))
        return density.set_params(**options)
