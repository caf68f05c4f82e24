"""LightGBM, from its text format."""

import json
import re
import warnings
from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyrf_structure.errors import DataWarning, InputError
from pyrf_structure.forest import Aggregation, Feature, Forest, Tree
from pyrf_structure.forest.aggregation import Link
from pyrf_structure.forest.features import LIGHTGBM_ZERO, TREAT_AS_MISSING, label_of
from pyrf_structure.readers.additive import (
    ONE_CLASS_A_TREE,
    category_sets,
    in_column,
    with_classes_of,
)

Block = dict[str, str]

_LINKS: dict[str, Link] = {
    "binary": "logistic",
    "cross_entropy": "sigmoid",
    "multiclassova": "logistic",
    "multiclass": "softmax",
    "gamma": "exp",
    "poisson": "exp",
    "tweedie": "exp",
    "fair": "identity",
    "huber": "identity",
    "mape": "identity",
    "quantile": "identity",
    "regression": "identity",
    "regression_l1": "identity",
}
_MOST_CHOICES = 10_000
_ORDERED_ARE_UNKNOWN = (
    "The model does not say which variables are its ordered categories; without levels= they are "
    "read as numbers."
)
# A split's decision_type packs these bits, and above them what counts as missing.
_IS_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_IS_MISSING, _ZERO_IS_MISSING = 0, 1


def read_model(model: Any) -> Forest:
    if hasattr(model, "model_to_string"):
        return read_text(model.model_to_string())
    if not model.__sklearn_is_fitted__():
        raise InputError(f"The {type(model).__name__} is not fitted; call its fit first.")
    forest = read_text(model.booster_.model_to_string())
    return with_classes_of(model, forest)


def read_text(text: str) -> Forest:
    body, end, tail = text.partition("\nend of trees")
    if not text.startswith("tree") or not end or "end of parameters" not in tail:
        raise InputError("The file is cut short, or is not a LightGBM model; save it again.")
    header, *blocks = (
        dict(line.partition("=")[::2] for line in part.split("\n"))
        for part in re.split(r"\nTree=\d+", body)
    )
    objective, *settings = header.get("objective", "custom").split()
    if objective not in _LINKS or "sqrt" in settings:
        raise InputError(f"The objective {header.get('objective', objective)} is not supported.")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise InputError("Linear trees are not supported; fit with linear_tree=False.")
    link, n_outputs = _LINKS[objective], int(header["num_tree_per_iteration"])
    slope = float(dict(item.split(":") for item in settings).get("sigmoid", 1))
    is_averaged = "average_output" in header
    is_per_class = is_averaged and n_outputs > 1
    features = tuple(_features(header, blocks, tail))
    return Forest(
        trees=tuple(_read_tree(block, k % n_outputs, n_outputs) for k, block in enumerate(blocks)),
        features=features,
        classes=tuple(range(max(n_outputs, 2))) if link in ("logistic", "softmax") else None,
        aggregation=Aggregation(
            "mean" if is_averaged and not is_per_class else "sum",
            link,
            slope=slope * n_outputs / len(blocks) if is_per_class else slope,
        ),
        has_feature_names=features[0].name != "Column_0",
        source="LightGBM",
        notes=(ONE_CLASS_A_TREE,) if is_per_class else (),
    )


def _numbers(block: Block, key: str, dtype: type = np.int64) -> NDArray[Any]:
    return np.array(block.get(key, "").split(), dtype=dtype)


def _features(header: Block, blocks: list[Block], tail: str) -> Iterator[Feature]:
    declared = re.search(r"\[categorical_feature: ([\d,]*)\]", tail)
    categorical = sorted(int(k) for k in re.findall(r"\d+", declared[1] if declared else ""))
    saved = re.search(r"pandas_categorical:(.*)", tail)
    lists = (json.loads(saved[1]) if saved else None) or []
    levels = _match_categories(lists, categorical, header["feature_infos"].split(" "))
    with_zero = set()
    for block in blocks:
        kinds = _numbers(block, "decision_type")
        is_zero = (kinds >> 2 == _ZERO_IS_MISSING) & (kinds & _IS_CATEGORICAL == 0)
        with_zero |= set(_numbers(block, "split_feature")[is_zero])
    for k, name in enumerate(header["feature_names"].split(" ")):
        yield Feature(
            name, levels.get(k), unseen_code=TREAT_AS_MISSING, zero_is_missing=k in with_zero
        )


def _match_categories(
    lists: list[list[Any]], declared: list[int], ranges: list[str]
) -> dict[int, tuple[str, ...]]:
    """The file lists each pandas Categorical's labels, but not whose they are.

    An ordered one is not declared, and shows only as a numeric variable that ranges over codes.
    """
    tops = {
        k: int(m[1]) for k, text in enumerate(ranges) if (m := re.fullmatch(r"\[\d+:(\d+)\]", text))
    }
    spare = [k for k, top in tops.items() if top < max(map(len, lists), default=0)]
    extras = combinations(spare, len(lists) - len(declared)) if len(lists) >= len(declared) else ()
    choices = [
        dict(zip(sorted([*declared, *extra]), lists, strict=True))
        for extra in islice(extras, _MOST_CHOICES)
    ]
    fits = [one for one in choices if all(tops.get(k, 0) < len(own) for k, own in one.items())]
    fits = [
        one
        for one in fits
        if all(tops.get(k, len(own) - 1) == len(own) - 1 for k, own in one.items())
    ] or fits
    if len(fits) == 1:
        return {k: tuple(map(label_of, labels)) for k, labels in fits[0].items()}
    if len(lists) > len(declared):
        warnings.warn(_ORDERED_ARE_UNKNOWN, DataWarning, stacklevel=2)
    return dict.fromkeys(declared if lists else [], ())


def _read_tree(block: Block, column: int, n_outputs: int) -> Tree:
    """Splits come first and leaves after them; the file numbers leaves -1, -2, and so on."""
    kinds, threshold = _numbers(block, "decision_type"), _numbers(block, "threshold", np.float64)
    leaves = _numbers(block, "leaf_value", np.float64)
    n_splits, by_set = len(kinds), kinds & _IS_CATEGORICAL > 0

    def with_leaves(of_splits: NDArray[Any]) -> NDArray[Any]:
        return np.append(of_splits, np.full(len(leaves), -1))

    left, right = (
        with_leaves(np.where(child < 0, n_splits + ~child, child))
        for child in (_numbers(block, "left_child"), _numbers(block, "right_child"))
    )
    bounds, words = (
        _numbers(block, "cat_boundaries"),
        _numbers(block, "cat_threshold").astype("<u4"),
    )
    listed = {}
    for node in np.flatnonzero(by_set).tolist():
        own = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
        listed[node] = np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little")).tolist()
    # Values this near to 0 are read as 0, and so go right of the threshold just below it.
    threshold = np.where(threshold == -LIGHTGBM_ZERO, np.nextafter(threshold, -1), threshold)
    default_left = np.where(
        kinds >> 2 == _NOTHING_IS_MISSING, threshold >= 0, kinds & _DEFAULT_LEFT
    )
    return Tree(
        left=left,
        right=right,
        feature=with_leaves(_numbers(block, "split_feature")),
        threshold=with_leaves(threshold),
        value=in_column(np.append(np.zeros(n_splits), leaves), column, n_outputs),
        missing_left=with_leaves((default_left > 0) & ~by_set),
        **category_sets(listed, len(left), listed_go_left=True),
    )
