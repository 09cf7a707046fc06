"""From the stored fields of one format to those of the next."""

from collections.abc import Callable
from typing import Any, TypeAlias

from nade._columns.features import Feature
from nade._io import gaussians  # noqa: F401  (registers the head that only format 1 holds)
from nade._io.roster import Roster

Stored: TypeAlias = tuple[str, dict[str, Any]]  # a class's stored name, and its fields


def _from_format_1(name: str, fields: dict[str, Any]) -> Stored:
    if name == "Column":  # each kind became a class
        return f"columns.{fields.pop('kind')}", fields
    if name == "Model":  # only an ensemble had several networks, and it stores its members
        (fields["network"],) = fields.pop("networks")
    return name, fields


def _features(
    columns: Any, is_number: Any, is_residual: Any, centres: Any, deviations: Any
) -> tuple[Feature, ...]:
    """A detector's features were its columns' variables, or their residuals."""
    parents = {total: terms for total, terms in columns.sums.items() if is_residual[total]}
    return tuple(
        Feature(
            ((j, 1.0), *((k, -c) for k, c in parents.get(j, {}).items())),
            "number" if is_number[j] else "label",
            float(centres[j]),
            float(deviations[j]),
        )
        for j in range(len(is_number))
    )


def _from_format_2(name: str, fields: dict[str, Any]) -> Stored:
    if name == "Logistics":  # its window holds its inferred bounds, which so stay hard
        fields["rounded"] = True
    if name == "physics.QuantumState" and (bootstrap := fields.pop("_bootstrap", None)):
        return "physics.ReconstructedState", fields | {"_bootstrap": bootstrap}
    if name == "physics.History":
        fields["warning"] = fields.pop("doubt", None)
    if name == "Blur":
        fields = {"columns": fields["columns"], "features": _features(**fields)}
    if name == "Committee":
        fields["roster"] = Roster(fields.pop("digests"), fields.pop("folds"))
    if name == "NADEOutlierDetector":  # it began with a density of the rows as they are
        fields["fitted"] = fields["fitted"] and fields["fitted"][1:]
    return name, fields


# MIGRATIONS[v] turns format v into v + 1. It meets each object after those that it holds.
# A field that is new, and has a default, needs no migration.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any]], Stored]] = {
    1: _from_format_1,
    2: _from_format_2,
}


def migrated(version: int, name: str, fields: dict[str, Any]) -> Stored:
    for step in range(version, len(MIGRATIONS) + 1):
        name, fields = MIGRATIONS[step](name, fields)
    return name, fields
