import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal
from support import forest_of, random_tree, tree_of

import pyrf_structure as prs
from pyrf_structure.forest import Aggregation


def links(left, right):
    ones = np.ones(len(left))
    return prs.Tree(left=left, right=right, feature=ones, threshold=ones, value=range(len(left)))


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ([], [], "no nodes"),
        ([1, -1, -1], [3, -1, -1], "out of range"),
        ([1, -1, -1], [2**32 + 2, -1, -1], "out of range"),
        ([1.5, -1, -1], [2, -1, -1], "out of range"),
        ([1, -1], [-1, -1], "only one child"),
        ([1, 0, -1], [2, 2, -1], "cycle"),
        ([-1, 2, 1, -1, -1], [-1, 3, 4, -1, -1], "cycle"),
        ([-1, -1], [-1, -1], "does not reach"),
        ([1, -1, -1], [2, -1], "one entry a node"),
    ],
)
def test_broken_links_are_named(left, right, message):
    with pytest.raises(prs.InputError, match=message):
        links(left, right)


def test_children_before_parents_are_renumbered():
    tree = links([4, -1, -1, -1, 1], [3, -1, -1, -1, 2])
    assert tree.left.tolist() == [1, 3, -1, -1, -1]
    assert tree.value[:, 0].tolist() == [0, 0, 3, 1, 2]
    assert tree.depth.tolist() == [0, 1, 1, 2, 2]


def test_trees_stay_read_only_even_after_pickling():
    tree = pickle.loads(pickle.dumps(tree_of({1: (2, 1)})))
    with pytest.raises(ValueError, match="read-only"):
        tree.left[0] = 2
    with pytest.raises(AttributeError, match="read-only"):
        tree.left = None


@given(st.integers(0, 2**32))
def test_compiled_and_numpy_walks_agree(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, 30, 3)
    tree = tree.replace(
        category_row=rng.integers(-4, 4, tree.n_nodes).clip(-1),
        left_categories=rng.random((4, 3)) < 0.5,
    )
    rows = rng.choice([np.nan, np.inf, -np.inf, -1, -0.3, 0, 0.1, 1, 2, 7], (100, 3))
    forest = forest_of([tree], 3)
    compiled = forest.predict_trees(np.tile(rows, (500, 1)))
    assert_array_equal(compiled[:, :100], forest.predict_trees(rows))


@pytest.fixture
def forest():
    tree = tree_of({1: (2, 1), 3: (4, 2)}).replace(value=np.arange(5))
    features = [prs.Feature("Lot.Area", allows_missing=False), prs.Feature("zone", ("020", "b"))]
    return prs.Forest(trees=[tree], features=features)


def test_columns_match_by_name_and_categories_by_label(forest):
    rows = pd.DataFrame({"zone": [20, "b", "b"], "other": "x", "Lot Area": [1, 1, 0]})
    assert forest.predict(rows).tolist() == [3, 4, 1]
    assert forest.predict([[1, "020"]]).tolist() == [3]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame({"zone": ["b"]}), "lacks the model's columns 'Lot.Area'"),
        (pd.DataFrame([[1, "b", "b"]], columns=["Lot.Area", "zone", "zone"]), "several columns"),
        ([[1, "c"]], "unseen in training \\('c'\\)"),
        ([["big", "b"]], "must hold numbers but has 'big'"),
        ([[None, "b"]], "missing in 1 of 1 rows"),
        ([[1, "b", 3]], "3 columns"),
        ([1, "b"], "shape"),
    ],
)
def test_rows_that_do_not_fit_are_named(forest, rows, message):
    with pytest.raises(prs.InputError, match=message):
        forest.predict(rows)


def test_subsets_remember_their_trees():
    forest = forest_of([tree_of({})] * 6, 1)
    assert forest.subset([5, 3, 1]).subset([2, 0]).tree_ids == (1, 5)
    for bad, message in (([6], "no tree 6"), ([], "one or more"), ([0.5], "tree numbers")):
        with pytest.raises(prs.InputError, match=message):
            forest.subset(bad)


def test_a_subset_of_boosted_trees_does_not_predict():
    forest = forest_of([tree_of({}).replace(value=[2])] * 3, 1, aggregation=Aggregation("sum"))
    assert forest.predict([[0]]).tolist() == [6]
    with pytest.raises(prs.InputError, match="boosted"):
        forest.subset([0, 1]).predict([[0]])
