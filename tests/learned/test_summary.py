"""The sentences say what the tables hold, also for old files, and answer what the user asks."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from signals import confirmed_pairs, words
from sklearn.ensemble import RandomForestRegressor

import pyrf_structure as prs
from pyrf_structure.analysis.storage import archive
from pyrf_structure.cli import main
from pyrf_structure.learned import EffectDescriber, describe_direction
from pyrf_structure.learned.wording import _turning_points

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1200, 36))).add_prefix("x").assign(unused=0.0)
X["x1"] = 2 * X["x0"]
Y = 2 * X["x0"] + 2 * X["x2"] + RNG.normal(size=1200) + 0.7 * X["x34"] * X["x35"]
MODEL = RandomForestRegressor(15, max_features=12, min_samples_leaf=5, random_state=0)
ROWS = X[:600], Y[:600], X[600:], Y[600:]


@pytest.fixture(scope="module")
def plain():
    return prs.consensus(MODEL.fit(*ROWS[:2]), *ROWS)


def assert_counts_as_the_tables(learned):
    text, flags = words(learned), [one["confirmed"] for one in (learned.variables, learned.groups)]
    counts = [r"variables, (\d+) (?:is|are) confirmed", r"(\d+) groups? of correlated"]
    said = [int((re.findall(pattern, text) or [0])[0]) for pattern in counts]
    assert said == [one.sum() for one in flags]
    assert learned.ranking()["confirmed"].sum() == sum(said)
    n_named = str(learned).count("\n- ")
    for others in re.findall(r"Also confirmed: (.*?)\. ", text):
        names = re.split(", | and ", others)
        n_named += sum(int(one.split()[0]) if one.endswith(" more") else 1 for one in names)
    assert n_named == sum(said)


def test_counts_equal_the_tables_whatever_is_confirmed(plain):
    assert plain.groups["confirmed"].tolist() == [True]
    for names in ([], ["x2"], ["x0"], list(X)):
        for together in (True, False):
            variables = plain.variables
            variables["confirmed"] = variables["variable"].isin(names).astype("boolean")
            groups = plain.groups.assign(confirmed=pd.array([together]))
            if names or together:
                assert_counts_as_the_tables(replace(plain, variables=variables, groups=groups))


@pytest.mark.slow
def test_counts_equal_the_tables_on_ames():
    X, y = prs.datasets.load_ames()
    learned = prs.consensus(prs.fit_forest(X, y, engine="sklearn", n_trees=30), X, y)
    assert_counts_as_the_tables(learned)


def test_a_wide_group_neither_leads_nor_stands_in(plain):
    variables, wide = plain.variables, ["x0", "x1", "x3", "x4"]
    variables["group"] = np.where(variables["variable"].isin(wide), "wide", None)
    variables["confirmed"] = (variables["variable"] == "x2").astype("boolean")
    groups = plain.groups.assign(group="wide", importance=2.0, are_near_copies=False)
    text = words(replace(plain, variables=variables, groups=groups))
    assert text.index("- x2:") < text.index("are correlated, and confirmed only as a group")
    assert "stand in" not in text


@pytest.mark.slow
def test_named_variables_and_pairs_are_studied_and_answered_for(plain, tmp_path):
    outside = next(name for name in X if name not in {*plain.effects["variable"]})
    pairs = [("x35", "x34"), ("x2", outside)]
    learned = prs.consensus(MODEL, *ROWS, variables=[outside, "x2", "unused"], pairs=pairs)
    assert confirmed_pairs(learned) == {frozenset(pairs[0])}
    assert {outside, *plain.effects["variable"]} <= {*learned.effects["variable"]}
    assert learned.variables.set_index("variable")["added_p_value"][outside] > 0.025
    for answer in (
        f"- {outside} is not confirmed. Its importance is",
        "- x2 is confirmed.",
        "- unused is not confirmed: no tree uses it",
        "- x35 with x34: the interaction is confirmed.",
        f"- x2 with {outside}: the interaction is not confirmed.",
    ):
        assert answer in words(learned)
    prs.save(learned, tmp_path / "saved.npz")
    assert str(prs.load(tmp_path / "saved.npz")) == str(learned)
    one, other = (prs.plot.interaction(learned, *pairs[1][::way]).axes[0] for way in (1, -1))
    assert (one.get_xlabel(), other.get_xlabel()) == pairs[1]
    assert_array_equal(one.images[0].get_array(), other.images[0].get_array().T)


@pytest.mark.parametrize(
    "given", [(), pytest.param((X[:100],), marks=pytest.mark.slow)], ids=["no rows", "no target"]
)
def test_questions_that_cannot_be_tested_are_said_to_be(plain, given):
    text = words(prs.consensus(MODEL, *given, variables="x2", pairs=("x2", "x3")))
    assert "x2 was not tested" in text
    assert "x2 with x3: the interaction was not tested" in text


@pytest.mark.slow
def test_any_other_pair_is_drawn_from_the_model(plain):
    with pytest.raises(prs.InputError, match="give model= and X="):
        prs.plot.interaction(plain, "x2", "x20")
    ax = prs.plot.interaction(plain, "x2", "x20", model=MODEL, X=X[:200]).axes[0]
    low = np.quantile(X["x2"][:200], 0.01, method="inverted_cdf")
    expected = MODEL.predict(X[:200].assign(x2=low)).mean()
    assert ax.images[0].get_array()[:, 0].mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"variables": "unusde"}, "did you mean 'unused'"),
        ({"pairs": [("x0", "x0")]}, "two different names"),
        ({"pairs": ["x0", "x1", "x2"]}, "two different names"),
        ({"variables": "x0", "skip": "consensus"}, "do not skip it"),
    ],
)
def test_bad_questions_are_refused(plain, asked, message):
    with pytest.raises(prs.InputError, match=message):
        prs.analyze(MODEL, **asked)


@pytest.mark.slow
def test_the_command_takes_questions(tmp_path, capsys):
    X.iloc[:300, 2:6].assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    options = "--target y --engine sklearn --trees 20 --backend python --skip rules,representatives"
    asked = "--variables x3 --pairs x3:x4,x2:x5 --pairs x4,x5"
    main(
        [
            "analyze",
            str(tmp_path / "t.csv"),
            "--out",
            str(tmp_path / "out"),
            *f"{options} {asked}".split(),
        ]
    )
    text = " ".join(capsys.readouterr().out.split())
    assert "x3 is not confirmed" in text
    assert re.findall(r"- (x. with x.):", text) == ["x3 with x4", "x2 with x5", "x4 with x5"]
    assert (tmp_path / "out" / "figures" / "interaction.png").exists()


@pytest.mark.slow
def test_an_old_claim_is_only_relied_on(plain, tmp_path, monkeypatch):
    """The fixture confirms nothing, so it is given tables that do, in the old form."""
    analysis = prs.load(Path(__file__).parents[1] / "fixtures" / "saved_v2" / "analysis.npz")
    new = ["relied_on", "added", "added_p_value", "echoes", "are_near_copies"]
    old = {name: getattr(analysis.consensus, name) for name in ("variables", "groups")}
    old = {name: one.drop(columns=new, errors="ignore") for name, one in old.items()}
    old["variables"]["confirmed"] = pd.array(old["variables"].index < 2)
    learned = replace(analysis.consensus, **old, unconfirmed_because=None)
    findings = {**analysis.findings, "learned": "It is confirmed to rely on 2 of its 7 variables."}
    with monkeypatch.context() as past:
        past.setattr(archive, "FORMAT_VERSION", 2)
        prs.save(replace(analysis, consensus=learned, findings=findings), tmp_path / "old.npz")
    loaded = prs.load(tmp_path / "old.npz")
    assert loaded.consensus.variables["relied_on"].sum() == 2
    assert loaded.consensus.variables["confirmed"].isna().all()
    prs.write_report(loaded, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in (words(loaded), page):
        assert "relies on 2 of its 7 variables, but none counts as confirmed" in text
    assert 'class="status sure"' not in page
    legend = prs.plot.variables(loaded.consensus).axes[0].get_legend()
    assert [one.get_text() for one in legend.get_texts()] == ["Only relied on", "Not confirmed"]
    assert len(prs.plot.effects(loaded.consensus).axes) == 2


@pytest.mark.parametrize(
    ("curves", "direction"),
    [
        (
            {"a": [33, 45, 31, 49], "b": [16, 20, 30, 32], "c": [51, 35, 39, 19]},
            "raises b, lowers c",
        ),
        ({"a": [29, 41, 26, 43], "b": [41, 29, 44, 27], "c": [30, 30, 30, 30]}, "uneven"),
    ],
)
def test_a_zigzag_is_not_said_to_rise(curves, direction):
    X, y = prs.datasets.load_iris()
    found = prs.consensus(prs.fit_forest(X, y, engine="sklearn", n_trees=12), X, y)
    name, points = "Petal.Width", {"place": [0.0, 1, 2, 3], "share_of_rows": 0.25}
    effects = pd.concat(
        pd.DataFrame({"variable": name, "class": label, "output": np.array(one) / 100} | points)
        for label, one in curves.items()
    )
    found = replace(found, effects=effects.assign(value=effects["place"]).reset_index(drop=True))
    assert direction in describe_direction(found, EffectDescriber(found), name)


@pytest.mark.parametrize(
    ("curve", "text"),
    [
        ([1, 30, 20, 50], "rises from 1 at 0 to 50 at 3"),
        ([1, 50, 40, 20], "rises from 1 at 0 to 50 at 1, then falls to 20 at 3"),
        ([1, 48, 3, 50], "rises from 1 at 0 to 48 at 1, falls to 3 at 2, then rises to 50 at 3"),
        ([50, 3, 48, 1], "falls from 50 at 0 to 3 at 1, rises to 48 at 2, then falls to 1 at 3"),
        ([30, 1, 50, 30], "falls from 30 at 0 to 1 at 1, rises to 50 at 2, then falls to 30 at 3"),
        ([1, 50, 3, 48, 2], "goes up and down, between 1 at 0 and 50 at 1"),
        ([1, 48, 3, 47, 4, 50], "goes up and down, between 1 at 0 and 50 at 5"),
    ],
)
def test_a_sentence_hides_no_large_turn_of_its_curve(plain, curve, text):
    places = np.arange(len(curve), dtype=float)
    effects = plain.effects[plain.effects["variable"] == "x2"].head(len(curve))
    effects = effects.assign(place=places, value=places, output=np.array(curve, dtype=float))
    found = replace(plain, effects=effects.assign(share_of_rows=0.2), cuts=plain.cuts.head(0))
    assert text in EffectDescriber(found).describe("x2").replace("gradually ", "")


def test_rises_and_falls_alternate():
    for curve in np.random.default_rng(0).integers(6, size=(500, 8)).astype(float):
        rises = np.diff(curve[_turning_points(curve)])
        assert (rises[1:] * rises[:-1] < 0).all()
