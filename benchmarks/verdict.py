"""How often the verdict is right where the answer is known: on noise, and on planted groups.

python benchmarks/verdict.py [--first-seed 0] [--share 1] [--jobs 2] [--out trials.csv]
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import adjusted_rand_score

import pyrf_structure as prs

ENGINES = ("sklearn", "r")
NOISE_TARGETS = ("two equal classes", "classes of 90% and 10%", "normal values", "skewed values")
# By rows and trees. Large forests take minutes each, so there are fewer of them.
N_NOISE_FORESTS = {
    (150, 30): 80,
    (150, 100): 64,
    (150, 500): 16,
    (1_000, 30): 48,
    (1_000, 100): 32,
    (1_000, 500): 8,
    (3_000, 30): 16,
    (3_000, 100): 16,
    (3_000, 500): 8,
    (10_000, 30): 16,
    (10_000, 100): 8,
    (10_000, 500): 8,
}
# Noise on which trees have few shapes to take, at 300 rows and 100 trees.
NARROW_NOISE = ("3 or 4 binary columns", "stumps", "a class of 4 rows")
N_NARROW_FORESTS = 48
PLANTED_SIZES = ((20, 10), (54, 6), (60, 30, 10), (180, 20), (80, 40, 20, 10), (350, 120, 30))
PLANTED_ROWS = (150, 500, 3_000)
N_PLANTED_FORESTS = 144
MOST_COMPARED_ROWS = 3_000
MOST_LEAF_PAIRS_FOR_RULES = 1e9
FIVE = "the thesis's five"

Trial = dict[str, Any]


def noise_table(rng: np.random.Generator, n_rows: int, target: str) -> tuple[np.ndarray, Any]:
    X = rng.normal(size=(n_rows, rng.choice([3, 5, 10, 20])))
    if rng.random() < 0.5:
        X[:, 1::2] = X[:, 1::2] > 0.5
    targets = {
        "two equal classes": rng.random(n_rows) < 0.5,
        "classes of 90% and 10%": rng.random(n_rows) < 0.1,
        "normal values": rng.normal(size=n_rows),
        "skewed values": rng.lognormal(size=n_rows),
    }
    return X, targets[target]


def verdicts(forest: prs.Forest, X: np.ndarray, names: list[str]) -> Iterator[tuple[str, Any]]:
    distances = prs.compare(forest, names, X[:MOST_COMPARED_ROWS], backend="numba")
    yield FIVE, prs.assess_clusters(distances.recombine(prs.THESIS_COMPARISONS))
    for name in names:
        yield name, prs.assess_clusters(distances.recombine(name))


def noise_trial(seed: int, n_rows: int, n_trees: int, target: str, engine: str) -> list[Trial]:
    warnings.simplefilter("ignore", prs.DataWarning)
    X, y = noise_table(np.random.default_rng(seed), n_rows, target)
    forest = prs.fit_forest(X, y, engine=engine, n_trees=n_trees, seed=seed)
    setting = {"kind": "noise", "rows": n_rows, "trees": n_trees, "target": target}
    return judged(forest, X, setting | {"engine": engine, "seed": seed})


def narrow_trial(seed: int, kind: str, engine: str) -> list[Trial]:
    warnings.simplefilter("ignore", prs.DataWarning)
    rng = np.random.default_rng(seed)
    X, y = noise_table(rng, 300, rng.choice(["two equal classes", "normal values"]))
    if kind == "3 or 4 binary columns":
        X = rng.integers(2, size=(300, rng.choice([3, 4])))
    elif kind == "a class of 4 rows":
        y = np.arange(300) < 4
    if kind == "stumps":  # which fit_forest does not grow
        grower = RandomForestClassifier if y.dtype == bool else RandomForestRegressor
        engine, model = "sklearn", grower(100, max_depth=1, max_features="sqrt", random_state=seed)
        forest = prs.read_forest(model.fit(X, y))
    else:
        forest = prs.fit_forest(X, y, engine=engine, n_trees=100, seed=seed)
    return judged(forest, X, {"kind": "narrow", "target": kind, "engine": engine, "seed": seed})


def judged(forest: prs.Forest, X: np.ndarray, setting: Trial) -> list[Trial]:
    names = list(prs.COMPARISONS)
    leaf_pairs = sum(tree.n_leaves for tree in forest.trees) ** 2 / 2
    if forest.classes is None or leaf_pairs > MOST_LEAF_PAIRS_FOR_RULES:
        names.remove("rules")
    return [
        setting
        | {"by": name}
        | {"has_groups": verdict.n_clusters > 1, "has_outliers": bool(verdict.outliers)}
        for name, verdict in verdicts(forest, X, names)
    ]


def planted_trial(
    seed: int, n_rows: int, sizes: tuple[int, ...], task: str, engine: str
) -> list[Trial]:
    """Forests fitted to the sums of different pairs of variables, plus noise, and merged."""
    warnings.simplefilter("ignore", prs.DataWarning)
    rng = np.random.default_rng(seed)
    X, forests = rng.normal(size=(n_rows, 10)), []
    for group, n_trees in enumerate(sizes):
        y = X[:, 2 * group] + X[:, 2 * group + 1] + rng.normal(size=n_rows)
        y = y > 0 if task == "classes" else y
        forests.append(prs.fit_forest(X, y, engine=engine, n_trees=n_trees, seed=4 * seed + group))
    merged, truth = prs.merge_forests(forests), np.repeat(range(len(sizes)), sizes)
    setting = {"kind": "planted", "rows": n_rows, "trees": str(sizes), "target": task}
    trials = []
    for name, comparisons in ((FIVE, prs.THESIS_COMPARISONS), ("prediction", "prediction")):
        clustering = prs.cluster(prs.compare(merged, comparisons, X, backend="numba"), "auto")
        is_recovered = adjusted_rand_score(truth, clustering.labels) >= 0.9
        trials.append(
            setting | {"engine": engine, "seed": seed, "by": name, "is_recovered": is_recovered}
        )
    return trials


def plan(share: float) -> Iterator[tuple[Any, ...]]:
    settings = product(PLANTED_ROWS, PLANTED_SIZES, ("classes", "values"), ENGINES)
    for setting in islice(cycle(settings), round(share * N_PLANTED_FORESTS)):
        yield planted_trial, *setting
    for setting in islice(cycle(product(NARROW_NOISE, ENGINES)), round(share * N_NARROW_FORESTS)):
        yield narrow_trial, *setting
    for size, n_forests in N_NOISE_FORESTS.items():
        for setting in islice(cycle(product(NOISE_TARGETS, ENGINES)), round(share * n_forests)):
            yield noise_trial, *size, *setting


def summarize(trials: pd.DataFrame) -> None:
    noise, narrow, planted = (
        trials[trials["kind"] == kind] for kind in ("noise", "narrow", "planted")
    )
    for title, table, outcome, splits in (
        ("Noise with groups claimed", noise, "has_groups", ["by", ["rows", "trees"], "target"]),
        ("Narrow noise with groups claimed", narrow, "has_groups", [["target", "by"]]),
        ("Noise with outliers named", noise, "has_outliers", ["by"]),
        ("Planted groups recovered", planted, "is_recovered", [["by", "trees"], ["by", "rows"]]),
    ):
        for split in splits:
            counts = table.astype({outcome: bool}).groupby(split)[outcome].agg(["sum", "size"])
            print(f"\n{title}\n{counts.set_axis(['times', 'of'], axis=1).to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1, help="of the full number of forests")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, help="a CSV file for the single trials")
    args = parser.parse_args()
    results = Parallel(args.jobs, batch_size=1, verbose=5)(
        delayed(trial)(seed, *setting)
        for seed, (trial, *setting) in enumerate(plan(args.share), args.first_seed)
    )
    trials = pd.DataFrame([trial for result in results for trial in result])
    if args.out:
        trials.to_csv(args.out, index=False)
    summarize(trials)


if __name__ == "__main__":
    main()
