"""XGBoost, from its JSON."""

import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.optional import import_optional
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Aggregation, Feature, Forest, Tree
from pyrf_structure.forest.aggregation import Link
from pyrf_structure.forest.ancestry import reachable
from pyrf_structure.forest.features import label_of
from pyrf_structure.readers.additive import (
    ONE_CLASS_A_TREE,
    category_sets,
    in_column,
    with_classes_of,
)

_LINKS: dict[str, Link] = {
    "binary:logistic": "logistic",
    "reg:logistic": "sigmoid",
    "multi:softmax": "softmax",
    "multi:softprob": "softmax",
    "count:poisson": "exp",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "reg:absoluteerror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:quantileerror": "identity",
    "reg:squarederror": "identity",
    "reg:squaredlogerror": "identity",
}


def read_model(model: Any) -> Forest:
    if not hasattr(model, "get_booster"):
        return _read(json.loads(model.save_raw("json")), stops_early=False)
    if not model.__sklearn_is_fitted__():
        raise InputError(f"The {type(model).__name__} is not fitted; call its fit first.")
    if model.missing is not None and not np.isnan(model.missing):
        raise InputError(f"missing={model.missing} is not supported; fit with NaN for gaps.")
    saved = json.loads(model.get_booster().save_raw("json"))
    return with_classes_of(model, _read(saved, stops_early=True))


def read_file(path: Path) -> Forest:
    if path.suffix.lower() == ".ubj":
        booster = import_optional("xgboost", "xgboost", "Reading a .ubj file").Booster()
        booster.load_model(bytearray(path.read_bytes()))
        saved = json.loads(booster.save_raw("json"))
    else:
        saved = json.loads(path.read_bytes())
    if "learner" not in saved:
        raise InputError(f"{path} is not an XGBoost model; write one with save_model.")
    return _read(saved, stops_early="scikit_learn" in saved["learner"]["attributes"])


def _read(saved: dict[str, Any], *, stops_early: bool) -> Forest:
    learner = saved["learner"]
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if booster["name"] == "gblinear":
        raise InputError("A gblinear model has no trees; fit with booster='gbtree'.")
    if objective not in _LINKS:
        raise InputError(f"The objective {objective} is not supported; see docs/models.md.")
    model = booster.get("gbtree", booster)["model"]
    if int(sizes.get("num_target", 1)) > 1 or any(
        int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in model["trees"]
    ):
        raise InputError("Multi-output models are not supported; fit one model a target.")
    link, n_outputs = _LINKS[objective], max(int(sizes["num_class"]), 1)
    intercept = np.broadcast_to(_intercept(sizes["base_score"], link), n_outputs)
    a_round = n_outputs * int(model["gbtree_model_param"]["num_parallel_tree"])
    n_trees = len(model["trees"])
    if stops_early and "best_iteration" in learner["attributes"]:
        n_trees = a_round * (int(learner["attributes"]["best_iteration"]) + 1)
    is_one_round = n_trees == a_round > n_outputs
    is_forest = is_one_round and n_outputs == 1
    # DART's weights lie beside the model in some versions, and inside it in others.
    weights = booster.get("weight_drop") or model.get("weight_drop") or [1.0] * n_trees
    # In forest mode a leaf holds its share of the sum; scaled up, each tree predicts on its own.
    scale, offset = (n_trees, intercept[0]) if is_forest else (1, 0.0)
    trees = [
        _read_tree(model["trees"][k], scale * weights[k], offset, model["tree_info"][k], n_outputs)
        for k in range(n_trees)
    ]
    return Forest(
        trees=tuple(trees),
        features=tuple(_features(learner, model)),
        classes=tuple(range(max(n_outputs, 2))) if link in ("logistic", "softmax") else None,
        aggregation=(
            Aggregation("mean", link)
            if is_forest
            else Aggregation("sum", link, tuple(intercept.tolist()))
        ),
        precision="float32",
        has_feature_names=bool(learner["feature_names"]),
        source="XGBoost",
        notes=(ONE_CLASS_A_TREE,) if is_one_round and not is_forest else (),
    )


def _intercept(base_score: str, link: str) -> Floats:
    scores = np.array(base_score.strip("[]").split(","), dtype=np.float32).astype(np.float64)
    return (
        logit(scores)
        if link in ("logistic", "sigmoid")
        else np.log(scores)
        if link == "exp"
        else scores
    )


def _features(learner: dict[str, Any], model: dict[str, Any]) -> Iterator[Feature]:
    n_features = int(learner["learner_model_param"]["num_feature"])
    names = learner["feature_names"] or [f"x{k}" for k in range(n_features)]
    categories = model.get("cats", {}).get("enc") or [{"values": []}] * n_features
    for name, saved in zip(names, categories, strict=True):
        values = saved["values"]
        if not values or "offsets" not in saved:
            yield Feature(name, tuple(map(label_of, values)) or None)
        elif min(values) < 0 or max(values) > 127:
            yield Feature(name, levels=())  # XGBoost 3.2 cuts labels short that are not ASCII
        else:
            spans = pairwise(saved["offsets"])
            yield Feature(name, tuple(bytes(values[start:stop]).decode() for start, stop in spans))


def _read_tree(saved: dict[str, Any], scale: float, offset: float, column: int, width: int) -> Tree:
    left, right = np.array(saved["left_children"]), np.array(saved["right_children"])
    if min(left.min(), right.min()) < -1 or max(left.max(), right.max()) >= len(left):
        raise InputError("A tree has a child index out of range; the model is damaged.")
    alive, number = reachable(left, right)  # pruning leaves dead nodes in the arrays
    conditions = np.array(saved["split_conditions"], dtype=np.float32)[alive]
    spans = zip(
        *(saved[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True
    )
    listed = {
        number[n]: saved["categories"][at : at + size] for n, at, size in spans if number[n] >= 0
    }
    return Tree(
        left=number[left[alive]],
        right=number[right[alive]],
        feature=np.array(saved["split_indices"])[alive],
        threshold=np.nextafter(conditions, np.float32(-np.inf)),  # XGBoost's test is a strict <
        value=in_column(offset + scale * conditions.astype(np.float64), column, width),
        missing_left=np.array(saved["default_left"])[alive],
        **category_sets(listed, len(alive), listed_go_left=False),
    )
