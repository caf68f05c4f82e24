"""The refit by conjugate gradients, against one dense ridge regression."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_wine, make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import pyrf_structure as prs
from pyrf_structure.forest import Aggregation
from pyrf_structure.forest.predicting import encode
from pyrf_structure.inputs.cases import require_cases
from pyrf_structure.surrogates.synthetic_rows import make_synthetic_rows
from pyrf_structure.surrogates.trees.pool import make_pool
from pyrf_structure.surrogates.trees.refitting import Refitter
from pyrf_structure.surrogates.trees.regression import RIDGE, Regression

pytestmark = pytest.mark.filterwarnings("ignore::pyrf_structure.DataWarning")

X, Y = make_friedman1(60, 5, noise=1, random_state=0)


@pytest.fixture(scope="module", params=["values", "classes"])
def refitter(request):
    y = Y if request.param == "values" else np.digitize(Y, [12, 17])
    return refitter_of(prs.fit_forest(X, y, engine="sklearn", n_trees=8))


def refitter_of(forest, rows=X, n_tried=8):
    cases, rng = require_cases(forest, rows), np.random.default_rng(0)
    return Refitter(make_pool(make_synthetic_rows(forest, cases, rng)), n_tried)


def node_indicators(tree, leaves):
    passes = np.eye(tree.n_nodes)
    for node in np.argsort(tree.depth)[1:]:
        passes[node] += passes[tree.parent[node]]
    return passes[leaves]


def dense_ridge(refitter, candidates):
    """The fitted outputs less their mean, and the penalised error."""
    nodes = [node_indicators(refitter.pool.tree(one), refitter.leaves(one)) for one in candidates]
    nodes = np.hstack([np.empty((len(refitter.target), 0)), *nodes])
    roots = np.sqrt(refitter.weights)[:, None]
    design, target = roots * nodes, roots * refitter.target
    beta = np.linalg.solve(design.T @ design + RIDGE * np.eye(nodes.shape[1]), design.T @ target)
    return nodes @ beta, ((target - design @ beta) ** 2).sum() + RIDGE * (beta**2).sum()


@pytest.mark.parametrize("candidates", [[3], [0, 3, 5]])
def test_the_regression_gives_the_ridge_solution_and_its_gain(refitter, candidates):
    regression = Regression(list(map(refitter._nodes, candidates)), refitter.weights)
    values, gain = regression.fit(refitter.target, 200)
    fitted, error = dense_ridge(refitter, candidates)
    assert_allclose(regression.reached @ values, fitted, atol=1e-4 * refitter.target.std())
    assert gain == pytest.approx(dense_ridge(refitter, [])[1] - error)


def test_refitted_trees_have_the_forests_mean_output(refitter):
    small = refitter.refit([1, 4])
    outputs = small.predict(X)[:, None] if small.classes is None else small.predict_proba(X)
    assert_allclose(outputs.mean(axis=0), refitter.pool.synthetic.mean_output, rtol=1e-4)


@pytest.mark.parametrize("slope", [-0.3, 0.05, 2.5])
def test_the_mean_output_holds_under_any_bias_correction(slope):
    forest = prs.fit_forest(X, Y, engine="sklearn", n_trees=8)
    corrected = replace(forest, aggregation=Aggregation(intercept=(3.0,), slope=slope))
    refitter = refitter_of(corrected)
    wanted = refitter.pool.synthetic.mean_output
    assert_allclose(refitter.refit([1, 4]).predict(X).mean(), wanted)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_the_mean_output_holds_under_a_calibration(method):
    rows, y = make_classification(600, 8, weights=[0.85], flip_y=0.1, random_state=0)
    model = CalibratedClassifierCV(RandomForestClassifier(10, random_state=0), method=method, cv=3)
    small = refitter_of(prs.read_forest(model.fit(rows, y)), rows).refit([1, 4, 20])
    wanted = model.predict_proba(rows).mean(axis=0)
    assert_allclose(small.predict_proba(rows).mean(axis=0), wanted, rtol=1e-4)


def test_the_mean_output_holds_under_a_transformed_target():
    bare = RandomForestRegressor(8, bootstrap=False, max_features=2, random_state=0)
    model = TransformedTargetRegressor(bare, func=np.log, inverse_func=np.exp).fit(X, 1_000 * Y)
    small = refitter_of(prs.read_forest(model)).refit([1, 4])
    assert_allclose(small.predict(X).mean(), model.predict(X).mean(), rtol=1e-5)


def test_a_mean_that_is_out_of_reach_moves_no_decision():
    rows = np.r_[np.arange(30), 100 + np.arange(30)][:, None]
    y = rows[:, 0] > 50
    model = CalibratedClassifierCV(RandomForestClassifier(5, random_state=0), method="isotonic")
    refitter = refitter_of(prs.read_forest(model.fit(rows, y)), rows)
    vars(refitter.pool.synthetic)["mean_output"] = np.array([0.48, 0.52])
    assert (refitter.refit([0, 1, 2]).predict(rows) == y).all()


def test_finished_leaves_are_the_ridge_solution_moved_to_the_mean():
    refitter = refitter_of(prs.fit_forest(X, Y, engine="sklearn", n_trees=8))
    synthetic, chosen = refitter.pool.synthetic, [1, 4]
    nodes = np.hstack([node_indicators(refitter.pool.tree(k), refitter.leaves(k)) for k in chosen])
    center = np.r_[synthetic.outputs[:, 0], synthetic.forest.predict(X)].mean()
    weighted, on_real = nodes.T * refitter.weights, nodes[-len(X) :].mean(axis=0)
    # The normal equations, with a Lagrange multiplier for the mean on the real rows.
    normal = weighted @ nodes + RIDGE * np.eye(len(on_real))
    system = np.block([[normal, on_real[:, None]], [on_real, 0]])
    sums = np.r_[weighted @ refitter.target[:, 0], synthetic.mean_output - center]
    wanted = center + nodes[-len(X) :] @ np.linalg.solve(system, sums)[:-1]
    assert_allclose(refitter.refit(chosen).predict(X), wanted, atol=1e-4 * Y.std())


@pytest.mark.parametrize("cutoff", [None, (0.6, 0.3, 0.1)])
def test_the_finalist_that_loses_the_fewest_votes_is_taken(cutoff):
    rows, y = load_wine(return_X_y=True)
    forest = prs.fit_forest(rows, y, engine="sklearn", n_trees=20)
    forest = replace(forest, aggregation=Aggregation(cutoff=cutoff))
    refitter = refitter_of(forest, rows, n_tried=25)
    finalists, synthetic = refitter.finalists([0, 1, 2]), refitter.pool.synthetic.rows
    assert len({*map(tuple, finalists)}) == len(finalists) >= 5
    assert [0, 1, 2] in finalists
    judged = np.vstack([synthetic, rows, rows, rows])
    votes = forest.predict_proba(judged) / (cutoff or 1)
    margins = votes.max(axis=1, keepdims=True) - votes
    decisions = (refitter.refit(one).predict(judged) for one in finalists)
    lost = [(margins**2 * np.eye(3)[one]).sum() for one in decisions]
    assert list(refitter.best_from([0, 1, 2]).tree_ids) == finalists[np.argmin(lost)]


@pytest.mark.parametrize("cutoff", [None, (0.7, 0.2, 0.1)])
def test_sharpened_votes_keep_their_winners(cutoff):
    forest = prs.fit_forest(X, np.digitize(Y, [12, 17]), engine="sklearn", n_trees=2)
    output = replace(forest, aggregation=Aggregation(cutoff=cutoff)).output
    votes = np.random.default_rng(0).dirichlet([1, 1, 1], 500)
    sharpened, winners = output.sharpened(votes, 1.5), output.decisions(votes)
    assert (output.decisions(sharpened) == winners).all()
    assert (sharpened > votes)[np.arange(500), winners].all()


def test_votes_count_most_at_the_cutoff():
    forest = prs.fit_forest(X, Y > 15, engine="sklearn", n_trees=2)
    output = replace(forest, aggregation=Aggregation(cutoff=(0.75, 0.25))).output
    shares = np.linspace(0, 1, 21)
    assert shares[output.row_weights(np.column_stack([1 - shares, shares])).argmax()] == 0.25


def test_refitted_trees_never_rule_a_class_out():
    rows, y = make_classification(2_000, 8, weights=[0.9], flip_y=0.05, random_state=0)
    forest = prs.fit_forest(rows[:1_000], y[:1_000], engine="sklearn", n_trees=20)
    small = prs.select_trees(forest, rows[:1_000], refit=True)
    chances = small.predict_proba(rows[1_000:])
    assert chances.min() > 0.003
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(prs.merge_forests([forest, small]).predict_proba(rows).sum(axis=1), 1)


def test_one_tree_is_swapped_for_the_best_of_all(refitter):
    errors = [dense_ridge(refitter, [one])[1] for one in range(8)]
    assert refitter.finalists([int(np.argmax(errors))])[0] == [np.argmin(errors)]


def test_after_swapping_no_single_swap_helps(refitter):
    pair = refitter.finalists([0, 1])[0]
    rivals = [[0, 1], *([kept, new] for kept in pair for new in {*range(8)} - {*pair})]
    assert dense_ridge(refitter, pair)[1] <= min(dense_ridge(refitter, one)[1] for one in rivals)


def test_all_trees_can_be_refitted(refitter):
    assert prs.select_trees(refitter.pool.forest, X, 8, refit=True).tree_ids == tuple(range(8))


def test_synthetic_rows_are_new_rows_made_of_values_that_occur():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "count": rng.poisson(3, 50),
            "incomplete": np.where(rng.random(50) < 0.3, np.nan, rng.normal(size=50)),
            "constant": 7.0,
            "town": rng.choice(list("abc"), 50),
        }
    )
    forest = prs.fit_forest(table, Y[:50], engine="sklearn", n_trees=2)
    rows = encode(forest, table)
    synthetic = make_synthetic_rows(forest, require_cases(forest, table), rng).rows
    for mixed, given in zip(synthetic.T, rows.T, strict=True):
        np.testing.assert_array_equal(np.unique(mixed), np.unique(given))
    assert len(pd.DataFrame(synthetic).drop_duplicates()) > 5 * len(rows)
