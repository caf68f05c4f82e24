"""Moving thresholds, against trying every one."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

import pyrf_structure as prs
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.surrogates.trees.thresholds import move_thresholds

pytestmark = pytest.mark.filterwarnings("ignore::pyrf_structure.DataWarning")


def three_splits(features, thresholds):
    return prs.Tree(
        left=[1, 3, 5, -1, -1, -1, -1],
        right=[2, 4, 6, -1, -1, -1, -1],
        feature=[*features, -1, -1, -1, -1],
        threshold=[*thresholds, 0, 0, 0, 0],
        value=[0, 0, 0, 1, 2, 3, 4],
        missing_left=[True, False, True, False, False, False, False],
    )


def error(tree, rows, target, weights):
    return weights @ (tree.value[next(find_leaves([tree], rows))] - target)[:, 0] ** 2


@pytest.mark.parametrize("seed", range(5))
def test_each_threshold_in_turn_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(20, size=(2_000, 3)).astype(float)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    truth = three_splits([0, 1, 2], rng.uniform(5, 15, 3))
    target = truth.value[next(find_leaves([truth], rows))] + rng.normal(0, 3, (len(rows), 1))
    weights, start = rng.random(len(rows)), three_splits([0, 1, 2], [9.5, 9.5, 9.5])
    best = start
    for node in range(3):
        tried = (np.where(np.arange(7) == node, 0.5 + k, best.threshold) for k in range(19))
        trees = [best.replace(threshold=one) for one in tried]
        best = min(trees, key=lambda tree: error(tree, rows, target, weights))
    assert best.threshold[:3].tolist() != [9.5] * 3
    assert_array_equal(
        move_thresholds(start, start.value, rows, target, weights).threshold, best.threshold
    )


@pytest.mark.parametrize(("wanted", "reached"), [(4, 31.5), (1, 68.5)])
def test_a_threshold_stops_before_a_leaf_becomes_impossible(wanted, reached):
    rows, tree = np.arange(120.0)[:, None], three_splits([0, 0, 0], [50.2, 30.2, 69.8])
    moved = move_thresholds(tree, tree.value, rows, np.full((120, 1), wanted), np.ones(120))
    assert moved.threshold[:3].tolist() == [reached, 30.2, 69.8]


def test_infinite_values_and_splits_on_missing_values_stay():
    rows = np.r_[-np.inf, np.arange(200.0), np.inf][:, None] * [1, 1, 1]
    tree = three_splits([0, 1, 2], [np.inf, 50, 50])
    moved = move_thresholds(tree, tree.value, rows, np.full((202, 1), 1.0), np.ones(202))
    assert moved.threshold[:3].tolist() == [np.inf, 198.5, 50]


@pytest.fixture(scope="module", params=["values", "classes"])
def case(request):
    rows, y = make_friedman1(2_200, 5, noise=0.5, random_state=0)
    X = pd.DataFrame(rows, columns=list("abcde"))
    X["d"] = pd.cut(X["d"], 4, labels=list("wxyz")).astype(str)
    X.loc[::11, "e"] = np.nan
    y = y if request.param == "values" else np.digitize(y, [12, 17])
    forest = prs.fit_forest(X[:200], y[:200], engine="sklearn", n_trees=12)
    return forest, prs.select_trees(forest, X[:200], 2, refit="thresholds"), X[:200], X[200:]


def test_moved_thresholds_follow_the_forest_better_on_new_rows(case):
    forest, moved, X, new = case
    leaves_only = prs.select_trees(forest, X, 2, refit=True)
    assert prs.fidelity(moved, forest, new) > prs.fidelity(leaves_only, forest, new)


def test_the_trees_keep_shape_and_variables_but_not_their_counts(case):
    forest, moved, *_ = case
    for tree, grown in zip(moved.trees, forest.subset(moved.tree_ids).trees, strict=True):
        assert_array_equal([tree.left, tree.feature], [grown.left, grown.feature])
        assert not np.array_equal(tree.threshold, grown.threshold, equal_nan=True)
        assert tree.node_counts is None
    assert "Leaf values and thresholds were refitted" in moved.notes[-1]


def test_the_trees_are_saved_and_exported_as_they_predict(case, tmp_path):
    _, moved, _, new = case
    prs.save(moved, tmp_path / "moved")
    assert_array_equal(prs.load(tmp_path / "moved").predict(new), moved.predict(new))
    with closing(sqlite3.connect(":memory:")) as database:
        new.to_sql("cases", database, index=False)
        found = pd.read_sql(f"SELECT {moved.to_sql()} AS prediction FROM cases", database)
    assert_allclose(found["prediction"], moved.predict(new))


@pytest.mark.parametrize("refit", [True, "thresholds"])
def test_refitted_trees_are_not_judged_one_by_one(refit):
    X, y = make_friedman1(200, 5, random_state=0)
    forest = prs.fit_forest(X, y, engine="sklearn", n_trees=12)
    small = prs.select_trees(forest, X, refit=refit)
    learned = prs.consensus(small, X, y)
    assert learned.confirmed_on is None
    assert "refitted trees have no out-of-bag rows" in learned.unconfirmed_because
    assert learned.effects["low"].isna().all()
    assert prs.explain(small, X[:1], X).spread is None
    with pytest.raises(prs.InputError, match="refitted trees have no"):
        prs.intervals(small, X[:5], X, y)


def test_another_word_is_refused(case):
    with pytest.raises(prs.InputError, match="refit is 'threshold'"):
        prs.select_trees(case[0], case[2], refit="threshold")
