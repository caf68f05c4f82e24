"""Trees of many classes keep one row of values for all the leaves of a class."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import pyrf_structure as prs
from pyrf_structure.forest import kernels, traversal
from pyrf_structure.forest.tree import values_at
from pyrf_structure.learned.dependence import totals_numpy
from pyrf_structure.learned.dependence_kernel import compiled_totals

RNG = np.random.default_rng(0)
X = RNG.integers(8, size=(500, 4)).astype(float)  # equal rows leave some leaves mixed
MODEL = RandomForestClassifier(4, random_state=0).fit(X, RNG.integers(7, size=500))


@pytest.fixture(scope="module")
def trees():
    return prs.read_forest(MODEL).trees


def test_the_values_are_the_librarys_in_a_fraction_of_the_memory(trees):
    for tree, member in zip(trees, MODEL.estimators_, strict=True):
        expected = member.tree_.value[:, 0] * tree.is_leaf[:, None]
        assert 8 < len(tree._values) < tree.n_nodes / 5
        for same in (tree, tree.replace(), pickle.loads(pickle.dumps(tree))):
            assert_array_equal(same.value, expected)
            assert not same.value.flags.writeable
        assert_array_equal(values_at(tree, member.apply(X)), expected[member.apply(X)])


def test_a_lone_value_other_than_one_is_kept(trees):
    for factor in (-1, 0.5):
        value = trees[0].value.copy()
        value[np.flatnonzero(trees[0].is_leaf)[:9]] *= factor
        assert_array_equal(trees[0].replace(value=value).value, value)


def test_the_kernels_add_what_numpy_does(trees):
    total = np.zeros((len(X), 7))
    for tree, leaves in zip(trees, traversal.find_leaves(trees, X), strict=True):
        kernels.add_values(total, tree, leaves)
    assert_allclose(total / 4, MODEL.predict_proba(X))

    arguments = trees, X, RNG.random((4, len(X))) < 0.5, RNG.integers(len(X), size=(2, len(X)))
    sets = np.array([0, 1, -1, 1])
    expected = traversal.permutation_deltas_numpy(*arguments, sets)
    for ours, theirs in zip(kernels.CompiledPermutation(*arguments)(sets), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)

    tree, points = trees[0], {1: np.array([2.0, 5.0])}
    set_to_five = MODEL.estimators_[0].predict_proba(np.where(np.arange(4) == 1, 5, X))
    assert_allclose(totals_numpy(X, points, tree, tree._values, False)[:, 1], set_to_five)
    assert_allclose(compiled_totals(X, points)(tree, tree._values, False)[:, 1], set_to_five)


def test_the_consensus_never_holds_the_values_of_all_nodes():
    rows, y = make_classification(3_000, 8, n_informative=6, n_classes=30, random_state=0)
    forest = prs.read_forest(RandomForestClassifier(40, random_state=0).fit(rows, y))
    prs.consensus(forest)  # which loads what it needs
    tracemalloc.start()
    prs.consensus(forest)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(tree.value.nbytes for tree in forest.trees) / 2
