"""How often compare_forests alarms where nothing changed, and finds what was planted.

python benchmarks/changes.py [seeds] [samples] [kinds] [planted] [--first-seed 0] [--share 1]
"""

import argparse
import warnings
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets, ensemble

import pyrf_structure as prs

TASKS = ("values", "classes")
N_NEW_ROWS = 1_000
N_TREES = 50
KINDS = {
    "usual": ("RandomForest", {}),
    "shallow": ("RandomForest", {"max_depth": 4}),
    "extra trees": ("ExtraTrees", {}),
    "no bootstrap": ("RandomForest", {"bootstrap": False, "max_features": 0.5}),
    "near copies": ("RandomForest", {"bootstrap": False, "max_features": None}),
}
TABLES = {
    "Ames": prs.datasets.load_ames,
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True, as_frame=True),
    "drug use": lambda: prs.datasets.load_drug_use(leak=False),
    "digits": lambda: datasets.load_digits(return_X_y=True, as_frame=True),
}


def draw(
    n_rows: int, task: str, rng: np.random.Generator, rise: float = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """The rise is in standard deviations of the noise, or for classes on the log-odds."""
    X = pd.DataFrame(rng.random((n_rows, 6)), columns=list("abcdef"))
    X["town"] = rng.choice(list("pqrst"), n_rows)
    signal = 2 * np.sin(3 * X["a"]) + 2 * X["b"] * X["c"] + X["town"].isin(["p", "s"]) - 2.2
    noise = rng.normal(size=n_rows) if task == "values" else rng.logistic(size=n_rows)
    y = signal + rise * is_planted(X) + noise
    return X, y if task == "values" else y > 0


def is_planted(X: pd.DataFrame) -> pd.Series:
    """A fifth of the rows."""
    return (X["b"] > 0.5) & (X["d"] <= 0.4)


def fit(table: tuple[pd.DataFrame, pd.Series], engine: str, seed: int) -> prs.Forest:
    warnings.simplefilter("ignore", prs.DataWarning)
    return prs.fit_forest(*table, engine=engine, n_trees=N_TREES, seed=seed)


def reseeded(task: str, engine: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    table, (X, _) = draw(300, task, rng), draw(300, task, rng)
    change = prs.compare_forests(fit(table, engine, 2 * seed), fit(table, engine, 2 * seed + 1), X)
    return {
        "alarm": change.p_value < 0.05,
        "region": len(change.regions) > 0,
        "variable": change.variables["changed"].any(),
        "cut": change.cuts["moved"].any(),
    }


def retrained(task: str, engine: str, n_rows: int, rise: float, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    first = fit(draw(n_rows, task, rng), engine, 2 * seed)
    second = fit(draw(n_rows, task, rng, rise), engine, 2 * seed + 1)
    X, y = draw(N_NEW_ROWS, task, rng, rise)
    change = prs.compare_forests(first, second, X, y)
    outcome = {"alarm": change.p_value < 0.05, "region": len(change.regions) > 0}
    if not rise:
        return outcome
    fresh, _ = draw(5_000, task, rng)
    found = change.in_region(fresh, 0) if outcome["region"] else np.zeros(len(fresh), dtype=bool)
    overlap = (found & is_planted(fresh)).sum() / (found | is_planted(fresh)).sum()
    is_better = outcome["region"] and change.regions["better"][0] == "second"
    return outcome | {"overlap": overlap, "overlap 0.85": overlap >= 0.85, "better": is_better}


def on_thirds(table: str, kind: str, seed: int) -> dict[str, float]:
    """Two random thirds of a real table train the forests, and the last compares them."""
    X, y = TABLES[table]()
    X, (family, options) = pd.get_dummies(X, dtype=float).fillna(0), KINDS[kind]
    job = "Regressor" if table in ("Ames", "diabetes") else "Classifier"
    *training, new = np.array_split(np.random.default_rng(seed).permutation(len(X)), 3)
    models = [
        getattr(ensemble, family + job)(N_TREES, random_state=2 * seed + k, **options).fit(
            X.iloc[rows], y.iloc[rows]
        )
        for k, rows in enumerate(training)
    ]
    return {"region": len(prs.compare_forests(*models, X.iloc[new]).regions) > 0}


def report(run: Callable[..., dict], settings: list[tuple], seeds: range) -> None:
    for setting in settings:
        outcomes = pd.DataFrame(Parallel(-1)(delayed(run)(*setting, seed) for seed in seeds))
        means = ", ".join(f"{name} {mean:.3f}" for name, mean in outcomes.mean().items())
        print(f"{setting}, {len(seeds)} runs: {means}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["seeds", "samples", "kinds", "planted"])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1, help="of the usual number of runs")
    args = parser.parse_args()

    def seeds(count: int) -> range:
        return range(args.first_seed, args.first_seed + round(args.share * count))

    if "seeds" in args.parts:
        report(reseeded, list(product(TASKS, ["sklearn", "r"])), seeds(200))
    if "samples" in args.parts:
        report(retrained, list(product(TASKS, ["sklearn"], [500, 5_000], [0])), seeds(100))
        report(retrained, list(product(TASKS, ["r"], [500], [0])), seeds(100))
    if "kinds" in args.parts:
        report(on_thirds, list(product(TABLES, KINDS)), seeds(20))
    if "planted" in args.parts:
        for task, n_rows, rises in (
            ("values", 500, [1, 1.5, 2]),
            ("values", 5_000, [0.5, 1]),
            ("classes", 500, [-3, -5]),
            ("classes", 2_000, [-2, -3]),
            ("classes", 5_000, [-1, -2]),
        ):
            report(retrained, list(product([task], ["sklearn"], [n_rows], rises)), seeds(20))


if __name__ == "__main__":
    main()
