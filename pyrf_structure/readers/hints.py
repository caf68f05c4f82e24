"""What the user tells a reader because the model does not keep it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest import Forest
from pyrf_structure.forest.features import label_of


@dataclass(frozen=True)
class Hints:
    feature_names: tuple[str, ...] | None = None
    classes: tuple[Any, ...] | None = None
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def names_for(self, own: Sequence[str]) -> Sequence[str]:
        """The user's names for the variables if there are any, else the model's."""
        _check_count("feature_names", self.feature_names, len(own), "variables")
        return self.feature_names or own


def read_hints(
    feature_names: Iterable[Any] | None,
    classes: Iterable[Any] | None,
    levels: Mapping[str, Iterable[Any]] | None,
) -> Hints:
    return Hints(
        None if feature_names is None else tuple(map(str, _listed("feature_names", feature_names))),
        None if classes is None else _listed("classes", classes),
        {
            str(name): tuple(map(label_of, _listed(f"levels of {name!r}", labels)))
            for name, labels in (levels or {}).items()
        },
    )


def apply_hints(forest: Forest, hints: Hints) -> Forest:
    if hints == Hints():
        return forest
    names = hints.names_for(forest.feature_names)
    _check_count("classes", hints.classes, len(forest.classes or ()), "classes")
    if unknown := [name for name in hints.levels if name not in names]:
        raise InputError(f"levels names {quoted(unknown)}, but the variables are {quoted(names)}.")
    features = []
    for name, feature in zip(names, forest.features, strict=True):
        if feature.levels:
            _check_count("levels", hints.levels.get(name), len(feature.levels), f"for {name!r}")
        features.append(replace(feature, name=name, levels=hints.levels.get(name, feature.levels)))
    return replace(
        forest,
        features=tuple(features),
        classes=hints.classes or forest.classes,
        has_feature_names=forest.has_feature_names or hints.feature_names is not None,
    )


def _listed(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    items = () if isinstance(values, str) or not isinstance(values, Iterable) else tuple(values)
    if not items or len(set(items)) < len(items):
        raise InputError(f"{name} must be a list without repeats, in the order used in training.")
    return items


def _check_count(name: str, given: Sequence[Any] | None, expected: int, what: str) -> None:
    if given is not None and len(given) != expected:
        raise InputError(
            f"{name} has {len(given)} entries and the model {expected} {what}; give one each."
        )
