"""Survival curves and the chance at a horizon, against ranger and scikit-survival."""

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("sksurv")
from numpy.testing import assert_allclose
from signals import words
from sksurv.ensemble import RandomSurvivalForest
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.tree import SurvivalTree
from sksurv.util import Surv
from support import ENGINES, run_r

import pyrf_structure as prs
from pyrf_structure.cli import main
from pyrf_structure.evidence.scores import Resamples
from pyrf_structure.forest.horizon import at_horizon

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(100, size=(700, 3)), columns=["age", "a", "b"])
TIMES, ENDS = RNG.exponential(np.where(X["age"] > 60, 5, 20)), RNG.exponential(30, 700)
Y = pd.DataFrame({"time": np.ceil(np.minimum(TIMES, ENDS)), "status": 1 * (TIMES < ENDS)})
AS_ARRAY = Surv.from_dataframe("status", "time", Y)


@pytest.fixture(scope="module")
def model():
    return RandomSurvivalForest(20, min_samples_leaf=10, random_state=0).fit(
        X[:500], AS_ARRAY[:500]
    )


@pytest.fixture(scope="module")
def ranger_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranger")
    X.join(Y).to_csv(folder / "rows.csv", index=False)
    run_r(f"""
    setwd({str(folder)!r}); rows <- read.csv("rows.csv")
    model <- ranger::ranger(survival::Surv(time, status) ~ ., rows[1:500, ], num.trees = 100,
                            seed = 1, min.node.size = 10, keep.inbag = TRUE)
    saveRDS(model, "model.rds"); own <- predict(model, rows)
    write.table(rbind(own$unique.death.times, own$survival), "curves.txt", row.names = FALSE,
                col.names = FALSE)""")
    return folder


def assert_effect_is_the_chance(learned, forest, rows):
    curve = learned.effects.query("variable == 'age'")
    own = [
        forest.predict_survival(rows.assign(age=age), learned.horizon).mean()
        for age in curve["place"]
    ]
    assert_allclose(curve["output"], own, atol=1e-9)


def test_curves_equal_scikit_survivals_also_of_a_subset_and_from_a_file(model, tmp_path):
    prs.save(prs.read_forest(model), tmp_path / "forest.npz")
    forest, times = prs.load(tmp_path / "forest.npz"), model.unique_times_
    own = model.predict_survival_function(X, return_array=True)
    assert_allclose(forest.predict_survival(X, times), own, atol=1e-12)
    assert_allclose(at_horizon(forest, times[7] + 0.5).predict(X), own[:, 7], atol=1e-12)
    of_one = model.estimators_[3].predict_survival_function(X.to_numpy(), return_array=True)
    assert_allclose(forest.subset([3]).predict_survival(X, times), of_one, atol=1e-12)


@pytest.mark.r
def test_curves_equal_rangers_and_both_libraries_give_one_scale(model, ranger_folder):
    times, *own = np.loadtxt(ranger_folder / "curves.txt")
    forest = prs.read_forest(ranger_folder / "model.rds")
    assert_allclose(forest.predict_survival(X, times), own, atol=1e-12)
    assert_allclose(at_horizon(forest, times[7]).predict(X), np.array(own)[:, 7], atol=1e-12)
    by_ranger, by_python = (prs.consensus(one, X[:500], Y[:500]) for one in (forest, model))
    assert by_ranger.horizon == by_python.horizon == 6  # the median is 5.5
    for learned in (by_ranger, by_python):
        curve = learned.effects.query("variable == 'age'")
        plateaus = curve["output"].groupby(curve["place"] > 60).median()
        assert_allclose(plateaus, np.exp(-learned.horizon / np.array([20, 5])), atol=0.1)
    assert prs.compare_forests(forest, model, X[500:]).gap < 0.1


def test_effects_are_chances_unless_the_risk_score_is_asked_for(model):
    learned = prs.consensus(model, X[:500], Y[:500], horizon=10)
    assert "the chance of surviving to time 10 falls from" in words(learned)
    assert_effect_is_the_chance(learned, prs.read_forest(model), X[:500])
    as_risk = prs.consensus(model, X[:500], Y[:500], horizon=False)
    assert "the risk score rises from" in words(as_risk)
    assert_allclose(as_risk.cuts["p_value"], learned.cuts["p_value"])
    assert_allclose(as_risk.variables["importance"], learned.variables["importance"])


def test_chances_are_never_compared_or_merged_with_a_risk_score(model):
    forest = prs.read_forest(model)
    early, late = at_horizon(forest, 5.0), at_horizon(forest, 10.0)
    assert prs.fidelity(early, model, X) == prs.fidelity(model, early, X) == 1
    assert prs.compare_forests(early, model, X[500:]).gap == 0
    for compare in (prs.fidelity, prs.compare_forests):
        with pytest.raises(prs.InputError, match="at different times, 5 and 10"):
            compare(early, late, X)
    with pytest.raises(prs.InputError, match="the time at which they give the chance"):
        prs.merge_forests([early, late])


@pytest.mark.parametrize(("horizon", "message"), [(1e6, "curves end at"), ("5y", "give a time")])
def test_a_horizon_beyond_the_curves_is_refused(model, horizon, message):
    with pytest.raises(prs.InputError, match=message):
        prs.consensus(model, X[:500], Y[:500], horizon=horizon)


def test_a_model_without_curves_has_no_horizon():
    bare = RandomSurvivalForest(2, low_memory=True).fit(X, AS_ARRAY)
    with pytest.raises(prs.InputError, match="low_memory=False"):
        prs.diagnose(bare, X, Y, horizon=5)


def test_concordance_and_calibration_are_those_of_scikit_survival(model):
    card = prs.diagnose(model, X[:500], Y[:500], X[500:], Y[500:], horizon=8)
    events, times = AS_ARRAY["status"][500:], AS_ARRAY["time"][500:]
    wanted = concordance_index_censored(events, times, model.predict(X[500:]))[0]
    assert card.scores.iloc[0][["measure", "value"]].tolist() == [
        "concordance",
        pytest.approx(wanted),
    ]
    steps, chances = kaplan_meier_estimator(events, times)
    own = Resamples.draw(200, None, 0).survival_to(8, Y[500:].to_numpy())[0]
    assert own == pytest.approx(chances[steps <= 8][-1])
    assert np.abs(card.calibration["predicted"] - card.calibration["observed"]).mean() < 0.15


@pytest.mark.slow
def test_rules_give_the_chance_and_are_scored_by_concordance(model):
    rules = prs.distill(model, X[:500], n_rules=3, horizon=8)
    assert "rules for the chance of surviving to time 8" in words(rules)
    card = prs.evaluate(rules, model, X[500:], Y[500:]).scores.set_index("model")
    events, times = AS_ARRAY["status"][500:], AS_ARRAY["time"][500:]
    wanted = concordance_index_censored(events, times, -rules.predict(X[500:]))[0]
    assert card["concordance"][["model", "constant"]].tolist() == pytest.approx([wanted, 0.5])
    assert card["fidelity"]["model"] > 0.8


@pytest.mark.parametrize("engine", ENGINES)
def test_fit_forest_grows_a_survival_forest(engine):
    forest = prs.fit_forest(X, Y[["status", "time"]], engine=engine, n_trees=20)
    assert (forest.task, forest.target_name) == ("survival", "Surv(time, status)")
    learned = prs.consensus(forest, X, Y, horizon=8)
    assert learned.concordance == pytest.approx(1 - forest.fit_summary.oob_error)
    assert learned.variables.query("confirmed")["variable"].tolist() == ["age"]


def test_a_fitted_leaf_holds_the_kaplan_meier_curve_of_its_rows():
    forest = prs.fit_forest(X, Y, engine="sklearn", n_trees=1)
    leaves, drawn = forest.apply(X)[:, :1], np.arange(len(X)).repeat(forest.in_bag[0])
    by_leaf = SurvivalTree(min_samples_leaf=1, min_samples_split=2).fit(
        leaves[drawn], AS_ARRAY[drawn]
    )
    own = by_leaf.predict_survival_function(leaves, return_array=True)
    assert_allclose(forest.predict_survival(X, by_leaf.unique_times_), own, atol=1e-12)


@pytest.mark.slow
def test_the_command_grows_one_and_holds_rows_out(tmp_path, capsys):
    X.join(Y).to_csv(tmp_path / "rows.csv", index=False)
    flags = "--target time,status --holdout 0.3 --horizon 6 --trees 20 --engine sklearn"
    out = ["--out", str(tmp_path / "out"), "--backend", "python"]
    assert main(["analyze", str(tmp_path / "rows.csv"), *flags.split(), *out]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "On 210 held-out rows, Harrell's C is" in text
    assert "the chance of surviving to time 6" in text
    assert pd.read_csv(tmp_path / "out" / "calibration.csv")["n_rows"].sum() == 210


def test_an_explanation_speaks_of_the_chance(model):
    why, forest = (
        prs.explain(model, X[600:601], X[:500], Y[:500], horizon=8),
        prs.read_forest(model),
    )
    chance = forest.predict_survival(X[600:601], 8).item()
    assert why.base + why.contributions["contribution"].sum() == pytest.approx(chance)
    assert f"the chance of surviving to time 8 at {chance:.0%}" in words(why)
    parts = prs.contributions(model, X[:5], method="shapley")
    assert_allclose(parts.base + parts.values.sum(axis=1), model.predict(X[:5]))


def test_calibration_is_not_judged_where_hardly_anyone_is_followed(model):
    card = prs.diagnose(model, X[:500], Y[:500], X[500:], Y[500:], horizon=model.unique_times_[-2])
    assert card.calibration["observed"].isna().mean() > 0.5
    assert "oo few rows are followed to the horizon" in words(card)


def test_without_rows_a_cut_changes_the_chance_and_not_the_risk():
    stump = RandomSurvivalForest(1, max_depth=1, max_features=None, bootstrap=False)
    chances = at_horizon(prs.read_forest(stump.fit(X, AS_ARRAY)), 10).predict(X)
    cut = prs.consensus(stump, horizon=10).cuts.iloc[0]
    above, below = chances[X["age"].argmax()], chances[X["age"].argmin()]
    assert cut["change"] == pytest.approx(above - below, abs=0.05)
    assert above - below < -0.3
