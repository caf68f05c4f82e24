"""Results that cannot be changed, down to the dictionaries, lists and tables in them."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("Results are read-only; change a copy, made with .copy().")


class FrozenDict(dict[Any, Any]):
    """Unlike a ``MappingProxyType``, it still goes into pickle, JSON and pandas."""

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    def copy(self) -> dict[Any, Any]:
        return thawed(self)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> dict[Any, Any]:
        return deepcopy(thawed(self), memo)


class FrozenList(list[Any]):
    """Unlike a tuple, it still equals a list of the same items."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)

    def copy(self) -> list[Any]:
        return thawed(self)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> list[Any]:
        return deepcopy(thawed(self), memo)


def thawed(value: Any) -> Any:
    """Plain dictionaries and lists, copied at every depth."""
    if isinstance(value, dict):
        return {key: thawed(item) for key, item in value.items()}
    return list(map(thawed, value)) if isinstance(value, list) else value


def frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return FrozenDict({key: frozen(item) for key, item in value.items()})
    if isinstance(value, list):
        return FrozenList(map(frozen, value))
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return value


class ReadOnly:
    """For a frozen dataclass: freezes what its fields hold, also after unpickling."""

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            object.__setattr__(self, field.name, frozen(getattr(self, field.name)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: frozen(value) for name, value in state.items()})


class WithTables(ReadOnly):
    """pandas has no read-only table, so each access to one gives a copy."""

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            return _copy_of(value) if isinstance(value, pd.DataFrame) else value


def _copy_of(table: pd.DataFrame) -> pd.DataFrame:
    """pandas' own copy shares the lists in the cells."""
    copied = table.copy()
    for name, column in table.items():
        if column.dtype == object and len(column) and isinstance(column.iloc[0], list):
            copied[name] = column.map(thawed)
    return copied
