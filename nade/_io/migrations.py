"""From the stored fields of one format to those of the next."""

from collections.abc import Callable
from typing import Any, TypeAlias

from nade._io import gaussians  # noqa: F401  (registers the head that only format 1 holds)

Stored: TypeAlias = tuple[str, dict[str, Any]]  # a class's stored name, and its fields


def _from_format_1(name: str, fields: dict[str, Any]) -> Stored:
    if name == "Column":  # each kind became a class
        return f"columns.{fields.pop('kind')}", fields
    if name == "Model":  # only an ensemble had several networks, and it stores its members
        (fields["network"],) = fields.pop("networks")
    return name, fields


def _from_format_2(name: str, fields: dict[str, Any]) -> Stored:
    if name == "Logistics":  # its window holds its inferred bounds, which so stay hard
        fields["rounded"] = True
    if name == "physics.QuantumState" and fields.get("_bootstrap") is not None:
        return "physics.ReconstructedState", fields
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
