from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import ENGINES, forest_of, random_tree

import pyrf_structure as prs


def messy_table(seed, levels):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(seed, size=120), "kind": rng.choice(list(levels), 120)})
    y = np.where(X["kind"].isin(rng.choice(list(levels), 2)) ^ (X["size"] > seed), "yes", "no")
    return X.mask(rng.random(X.shape) < 0.1), y


@pytest.mark.filterwarnings("ignore::pyrf_structure.DataWarning")
@pytest.mark.parametrize("engine", ENGINES)
def test_every_tree_predicts_as_before(engine):
    X, y = messy_table(1, "cdefg")
    first = prs.fit_forest(*messy_table(0, "abcde"), engine="sklearn", n_trees=6)
    second = prs.fit_forest(X[["kind", "size"]], y, engine=engine, n_trees=5)
    rows = pd.concat([messy_table(seed, "abcdefgh")[0] for seed in (0, 1)])
    merged = prs.merge_forests([first, second])
    assert_array_equal(
        merged.predict_trees(rows), [*first.predict_trees(rows), *second.predict_trees(rows)]
    )


def test_class_order_and_precision_are_reconciled():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, 20, 1, n_outputs=2) for _ in range(10)]
    single = forest_of(trees, 1, classes="ab", precision="float32")
    double = forest_of(trees, 1, classes="ba")
    near = (np.arange(-20, 21)[:, None] / 10 * (1 + np.linspace(-2e-7, 2e-7, 41))).reshape(-1, 1)
    assert_array_equal(
        prs.merge_forests([single, double]).predict_trees(near),
        [*single.predict_trees(near), *double.predict_trees(near)],
    )


def test_forests_that_do_not_belong_together_are_named():
    tree = random_tree(np.random.default_rng(0), 2, 1, n_outputs=2)
    forest = forest_of([tree], 1, classes="ab")
    for other, message in (
        (forest_of([tree], 2, classes="ab"), "variables \\('x1'\\)"),
        (replace(forest, classes="ac"), "classes"),
        (forest_of([tree.replace(value=np.zeros(5))], 1), "task"),
        (replace(forest, features=[prs.Feature("x0", ("a",))]), "kinds of column"),
    ):
        with pytest.raises(prs.InputError, match=message):
            prs.merge_forests([forest, other])
