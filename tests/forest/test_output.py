import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error

import pyrf_structure as prs
from pyrf_structure.forest import Aggregation
from pyrf_structure.forest.output import make_output
from pyrf_structure.forest.predicting import encode, forest_decisions

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3))
VALUES = X[:, 0] + RNG.normal(size=120)
CLASSES = (VALUES > 0).astype(int)


def each_tree(forest):
    return np.array(list(forest.output.of_each_tree(forest.trees, encode(forest, X))))


def test_values_and_their_scores_are_scikit_learns():
    model = RandomForestRegressor(5, random_state=0).fit(X, VALUES)
    forest = prs.read_forest(model)
    output, decisions = forest.output, forest_decisions(forest, encode(forest, X))
    assert (output.tree_scale, output.score_name) == ("values", "rmse")
    assert_allclose(each_tree(forest)[..., 0], [tree.predict(X) for tree in model])
    assert_allclose(output.losses(decisions, VALUES), (model.predict(X) - VALUES) ** 2)
    assert_allclose(
        output.score(decisions, VALUES), root_mean_squared_error(VALUES, model.predict(X))
    )
    assert_allclose(output.fidelity(decisions, VALUES), r2_score(VALUES, model.predict(X)))


def test_classes_and_their_scores_are_scikit_learns():
    model = RandomForestClassifier(5, max_depth=2, random_state=0).fit(X, CLASSES)
    forest = prs.read_forest(model)
    output, decisions = forest.output, forest_decisions(forest, encode(forest, X))
    assert (output.tree_scale, output.score_name) == ("class proportions", "accuracy")
    assert_allclose(each_tree(forest), [tree.predict_proba(X) for tree in model])
    assert_array_equal(output.losses(decisions, CLASSES), model.predict(X) != CLASSES)
    assert output.score(decisions, CLASSES) == accuracy_score(CLASSES, model.predict(X))


def test_summed_trees_give_margins():
    model = xgboost.XGBClassifier(n_estimators=4, base_score=0.5).fit(X, CLASSES)
    forest = prs.read_forest(model)
    assert (forest.output.tree_scale, forest.output.scale) == ("margins", "class proportions")
    margins = each_tree(forest).sum(axis=0)[:, 0]
    assert_allclose(expit(margins), model.predict_proba(X)[:, 1], atol=1e-6)


def test_cutoffs_decide_and_a_tie_earns_its_share():
    outputs = np.array([[0.7, 0.3], [0.5, 0.5], [0.9, 0.1]])
    plain = make_output(Aggregation(), ("no", "yes"), 2)
    eager = make_output(Aggregation(cutoff=(0.8, 0.2)), ("no", "yes"), 2)
    assert plain.predictions(plain.decisions(outputs)).tolist() == ["no", "no", "no"]
    assert eager.predictions(eager.decisions(outputs)).tolist() == ["yes", "yes", "no"]
    assert plain.score_sharing_ties(outputs, np.array([0, 1, 1])) == pytest.approx(1.5 / 3)
