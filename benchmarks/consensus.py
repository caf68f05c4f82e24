"""What the consensus finds and what it invents, on planted signals, beside two usual tools.

python benchmarks/consensus.py [SETTING ...] [--first-seed 0] [--share 1] [--out trials.csv]
"""

import argparse
import warnings
from itertools import combinations, cycle, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from planted import ADDITIVE, RANGE, SIGNALS, Planted, plant
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance

import pyrf_structure as prs


class Setting(NamedTuple):
    n_runs: int
    n_rows: int
    is_held_out: bool = True
    correlation: float = 0
    engine: str = "sklearn"
    tasks: tuple[str, ...] = ("values", "classes")


SETTINGS = {
    "2000": Setting(120, 2_000),
    "r": Setting(24, 2_000, engine="r"),
    "300": Setting(72, 300),
    "30000": Setting(12, 30_000),
    "out-of-bag": Setting(72, 2_000, is_held_out=False),
    "out-of-bag-300": Setting(72, 300, is_held_out=False),
    "correlated": Setting(48, 2_000, correlation=0.5),
    "peers": Setting(24, 2_000),
    "12-classes": Setting(48, 2_000, tasks=("12 classes",)),
    "12-classes-300": Setting(48, 300, tasks=("12 classes",)),
}
PLACED_WITHIN = 0.025 * RANGE
LEAST_H = 0.2
ROWS_FOR_H, VARIABLES_FOR_H = 60, 7

Trial = dict[str, Any]


def trial(name: str, seed: int, signal: str, task: str) -> list[Trial]:
    warnings.simplefilter("ignore", prs.DataWarning)
    setting = SETTINGS[name]
    n_rows = setting.n_rows
    table = plant(np.random.default_rng(seed), n_rows * 3 // 2, signal, task, setting.correlation)
    X, y, X_test, y_test = table.X[:n_rows], table.y[:n_rows], table.X[n_rows:], table.y[n_rows:]
    if name == "peers":
        grower = RandomForestRegressor if task == "values" else RandomForestClassifier
        model = grower(max_features=4, min_samples_leaf=3, random_state=seed).fit(X, y)
    else:
        model = prs.fit_forest(
            X,
            y,
            engine=setting.engine,
            seed=seed,
            task="regression" if task == "values" else "classification",
        )
    held_out = (X_test, y_test) if setting.is_held_out else ()
    learned = prs.consensus(model, X, y, *held_out, seed=seed)
    variables = set(learned.variables.query("confirmed")["variable"])
    pairs = set(map(frozenset, learned.interactions.query("confirmed")[["first", "second"]].values))
    labels = {"setting": name, "seed": seed, "signal": signal, "task": task}
    ours = (
        labels | {"by": "consensus"} | tally(table, variables, pairs) | tally_cuts(table, learned)
    )
    echoes = set(learned.variables.query("may_echo")["variable"])
    ours["invented but marked as echoes"] = len(echoes & variables - table.variables)
    ours["planted but marked as echoes"] = len(echoes & table.variables)
    if name != "peers":
        return [ours]
    return [ours, labels | {"by": "peers"} | tally(table, *by_peers(model, X_test, y_test, seed))]


def tally(table: Planted, variables: set[str], pairs: set[frozenset[str]]) -> Trial:
    return {
        "variables": len(table.variables),
        "variables found": len(variables & table.variables),
        "false variables": len(variables - table.variables),
        "pairs": len(table.pairs),
        "pairs found": len(pairs & table.pairs),
        "false pairs": len(pairs - table.pairs),
    }


def tally_cuts(table: Planted, learned: prs.Consensus) -> Trial:
    """A confirmed cut is false if it is not within a tenth of the range of a planted step."""
    cuts = learned.cuts
    off = (cuts["threshold"] - cuts["variable"].map(table.steps).astype(float)).abs()
    is_placed = ~cuts["variable"].duplicated() & (off <= PLACED_WITHIN)
    return {
        "steps": len(table.steps),
        "steps placed": is_placed.sum(),
        "steps confirmed": (is_placed & cuts["confirmed"]).sum(),
        "false cuts": (cuts["confirmed"] & ~(off <= RANGE / 10)).sum(),
        "smooth": len(table.smooth),
        "smooth without a cut": len(table.smooth - set(cuts["variable"])),
    }


def by_peers(model: Any, X: pd.DataFrame, y: np.ndarray, seed: int) -> tuple[set, set]:
    """scikit-learn's documented rule, two standard deviations above 0; and Friedman's H."""
    result = permutation_importance(model, X, y, n_repeats=10, random_state=seed)
    variables = set(X.columns[result.importances_mean > 2 * result.importances_std])
    strongest = X.columns[np.argsort(-result.importances_mean)[:VARIABLES_FOR_H]]
    rows = X[:ROWS_FOR_H]
    alone = {name: centered_dependence(model, rows, [name]) for name in strongest}
    pairs = set()
    for first, second in combinations(strongest, 2):
        joint = centered_dependence(model, rows, [first, second])
        beyond = joint - alone[first] - alone[second]
        if np.sqrt((beyond**2).sum() / (joint**2).sum()) > LEAST_H:
            pairs.add(frozenset((first, second)))
    return variables, pairs


def centered_dependence(model: Any, rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    crossed = pd.concat([rows] * len(rows), ignore_index=True)
    crossed[names] = rows[names].to_numpy().repeat(len(rows), axis=0)
    is_classifier = hasattr(model, "predict_proba")
    outputs = model.predict_proba(crossed)[:, 1] if is_classifier else model.predict(crossed)
    means = outputs.reshape(len(rows), -1).mean(axis=1)
    return means - means.mean()


def summarize(trials: pd.DataFrame) -> pd.DataFrame:
    is_false = trials.filter(like="false").sum(axis=1) > 0
    counts = trials.assign(
        runs=1,
        **{
            "runs with a false claim": is_false,
            "noise runs": trials["signal"] == "noise",
            "noise runs with one": is_false & (trials["signal"] == "noise"),
            "additive runs": trials["signal"].isin(ADDITIVE),
            "additive runs with one": is_false & trials["signal"].isin(ADDITIVE),
        },
    )
    counts = counts.drop(columns=["seed", "signal", "task"])
    return counts.groupby(["setting", "by"], sort=False).sum().astype(int).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", help=f"of {', '.join(SETTINGS)}; default: all")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1, help="of the full number of runs")
    parser.add_argument("--out", type=Path, help="a CSV file for the single trials")
    args = parser.parse_args()
    plan = [
        (name, signal, task)
        for name in args.settings or SETTINGS
        for signal, task in islice(
            cycle(product(SIGNALS, SETTINGS[name].tasks)),
            round(args.share * SETTINGS[name].n_runs),
        )
    ]
    results = Parallel(-1, batch_size=1, verbose=5)(
        delayed(trial)(name, seed, signal, task)
        for seed, (name, signal, task) in enumerate(plan, args.first_seed)
    )
    trials = pd.DataFrame([one for result in results for one in result])
    if args.out:
        trials.to_csv(args.out, index=False)
    print(summarize(trials).to_string())


if __name__ == "__main__":
    main()
