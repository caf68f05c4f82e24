"""Drawn tables and options: each model predicts as R does, or is refused by name.

PYRF_STRUCTURE_CASES=300 makes a long run of it; with -s it prints its counts.
"""

import os
import re
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyrf_structure as prs
from pyrf_structure.r import objects

N_CASES = int(os.environ.get("PYRF_STRUCTURE_CASES", "16"))
N_TRAINING_ROWS = 40
FAMILIES = [
    pytest.param("randomForest", marks=pytest.mark.r),
    pytest.param("ranger", marks=pytest.mark.r),
    pytest.param("caret", marks=pytest.mark.caret),
    pytest.param("parsnip", marks=pytest.mark.tidymodels),
    pytest.param("workflows", marks=pytest.mark.tidymodels),
]
REFUSALS = {
    "preprocessing": r"preprocessing steps \('(range|step_normalize|contr\.poly for [^']+)'",
    "term": r"formula makes the variable '[^']*(poly\(|factor\(|\.[LQC]|\^\d|\w[^']*:)[^']*'",
    "repeated name": r"several variables the name '|Several variables are named '",
    "gap": r"Column '[^']+' is missing in",
}


def read_with_levels(model, X, levels):
    """The forest, given only those levels that it asks for."""
    given = {}
    while True:
        forest = prs.read_forest(model, levels=given or None)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", prs.DataWarning)
                forest.predict(X)
        except (prs.InputError, prs.DataWarning) as error:
            asked = re.search(r"'([^']+)'.* levels=", str(error))
            if asked is None or asked[1] in given:
                raise
            given[asked[1]] = levels[asked[1].strip("`")]
        else:
            return forest, given


def assert_predicts_as_r(forest, X, said):
    if forest.classes is None:
        assert_allclose(forest.predict(X), said["answer"], rtol=0, atol=1e-10)
        return
    labels, shares = list(map(str, forest.classes)), forest.predict_proba(X)
    if said.shape[1] > 1:
        assert_allclose(shares, said[labels], rtol=0, atol=1e-10)
    answers = said["answer"].astype(str).str.removesuffix(".0").to_numpy()
    differs = forest.predict(X).astype(str) != answers
    scores = shares / np.array(forest.aggregation.cutoff or 1)
    theirs = scores[np.arange(len(X)), [labels.index(answer) for answer in answers]]
    is_tie = np.isclose(theirs, scores.max(axis=1)) & (forest.aggregation.threshold is None)
    assert not (differs & ~is_tie).any()


def reason_for(refusal):
    reasons = [name for name, words in REFUSALS.items() if re.search(words, str(refusal))]
    assert reasons, refusal
    return reasons[0]


def run_case(folder, case, counts):
    rows, said, levels = (
        prs.read_table(folder / f"{case}_{name}.rds") for name in ("rows", "said", "levels")
    )
    X, y, path = rows.drop(columns="y"), rows["y"], folder / f"{case}_model.rds"
    if case % 3 == 0:  # as plain text, which says nothing of the levels' order
        X = X.astype(dict.fromkeys(X.select_dtypes("category"), object))
    is_live = case % 2 == 0
    model = objects.restore(path.read_bytes(), None) if is_live else path
    try:
        forest, given = read_with_levels(model, X, levels.groupby("name")["level"].agg(list))
    except prs.InputError as error:
        counts[f"refused: {reason_for(error)}"] += 1
        return
    assert_predicts_as_r(forest, X, said)
    counts["as R"] += 1
    counts["of them given levels"] += bool(given)

    first = slice(N_TRAINING_ROWS)
    shuffled = np.random.default_rng(case).permutation(N_TRAINING_ROWS)
    tables = {
        "training rows": (X[first], y[first]),
        "shuffled rows": (X.iloc[shuffled], y.iloc[shuffled]),
        "other rows with the same target": (X[N_TRAINING_ROWS:], y[first]),
    }
    for name, table in tables.items():
        for witness in forest._witnesses:
            check = witness(forest, *table, 0)
            assert check.n_different == 0, (name, check)
            if name == "training rows":
                kind = "live" if "live" in check.against else "out-of-bag"
                counts[f"{kind} {'checked' if check.n_rows else 'not checked'}"] += 1


@pytest.mark.parametrize("family", FAMILIES)
def test_each_drawn_model_predicts_as_r_or_is_refused_by_name(family, tmp_path):
    script = Path(__file__).with_name("draw_r_models.R")
    command = ["Rscript", script, family, str(N_CASES), tmp_path]
    drawn = subprocess.run(command, capture_output=True, text=True)
    assert drawn.returncode == 0, drawn.stderr
    counts, failures = Counter(), []
    for case in range(1, N_CASES + 1):
        try:
            run_case(tmp_path, case, counts)
        except AssertionError as error:
            failures.append(f"case {case}: {' '.join(str(error).split())[:250]}")
    print(family, dict(counts))
    assert not failures, "\n".join(failures)
    assert counts["as R"] > N_CASES / 2
    assert counts["live checked"] > 4 * counts["live not checked"]
    assert counts["out-of-bag checked"] > counts["out-of-bag not checked"]
