"""Bringing the records of an earlier format version up to date."""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]

# By a type's name and the last version that needs the step. A field that is only new needs none,
# since it takes its default; versions 1 and 2 differ in nothing else.
STEPS: dict[tuple[str, int], Callable[[Fields], Fields]] = {}


def migrate(kind: str, fields: Fields, version: int) -> Fields:
    """Today's fields of a record that was saved in the given version."""
    for (own_kind, last_version), step in sorted(STEPS.items()):
        if own_kind == kind and version <= last_version:
            fields = step(fields)
    return fields
