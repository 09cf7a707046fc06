"""From the stored fields of one format to those of the next, and what old pickles are told."""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from nade._utils import estimate

Stored: TypeAlias = tuple[str, dict[str, Any]]  # a class's stored name, and its fields


def _from_format_1(name: str, fields: dict[str, Any]) -> Stored:
    if name == "Column":  # each kind became a class
        return f"columns.{fields.pop('kind')}", fields
    if name == "Model":  # only an ensemble had several networks, and it stores its members
        (fields["network"],) = fields.pop("networks")
    return name, fields


# MIGRATIONS[v] turns format v into v + 1. It meets each object after those that it holds.
# A field that is new, and has a default, needs no migration.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any]], Stored]] = {1: _from_format_1}


def migrated(version: int, name: str, fields: dict[str, Any]) -> Stored:
    for step in range(version, len(MIGRATIONS) + 1):
        name, fields = MIGRATIONS[step](name, fields)
    return name, fields


class RetiredModules:
    """An import finder. Every model in a pickle of release 0.1 names one of these modules."""

    NAMES = frozenset(
        f"nade.{name}"
        for name in (
            "_estimator",
            "_ensemble",
            "_network",
            "_layout",
            "_heads",
            "_columns.column",
            "meanfield._mixture",
        )
    )

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.NAMES:
            raise ModuleNotFoundError(
                f"No module named {name!r}. If you are opening a pickle, an earlier release of "
                "nade wrote it. Open it with that release, write it with model.save(path), and "
                "then use nade.load(path), which opens the files of every release.",
                name=name,
            )


sys.meta_path.append(RetiredModules())
sys.modules["nade._estimate"] = estimate  # results that hold no model still open
