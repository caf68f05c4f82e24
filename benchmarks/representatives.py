"""How well three trees stand for a forest, on held-out rows.

python benchmarks/representatives.py [--engine r] [--splits 50] [--first-seed 0]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.model_selection import train_test_split

import pyrf_structure as prs

TABLES = {
    "wine": lambda: load_wine(return_X_y=True, as_frame=True),
    "breast cancer": lambda: load_breast_cancer(return_X_y=True, as_frame=True),
    "drug use, no leak": lambda: prs.datasets.load_drug_use(leak=False),
    "Ames": prs.datasets.load_ames,
}
N_RANDOM_DRAWS = 50
REFITS = [("refitted leaves", True), ("refitted leaves and thresholds", "thresholds")]


def one_split(X: pd.DataFrame, y: pd.Series, engine: str, seed: int) -> pd.DataFrame:
    warnings.simplefilter("ignore", prs.DataWarning)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
    forest, rng = (
        prs.fit_forest(X_train, y_train, engine=engine, seed=seed),
        np.random.default_rng(seed),
    )
    centers = prs.cluster(prs.compare(forest, backend="numba"), 3).centers
    models = [
        ("forest", forest),
        *(
            ("random", forest.subset(rng.choice(100, 3, replace=False)))
            for _ in range(N_RANDOM_DRAWS)
        ),
        ("centre", forest.subset(centers)),
        ("selected", prs.select_trees(forest, X_train, seed=seed)),
        *((name, prs.select_trees(forest, X_train, refit=how, seed=seed)) for name, how in REFITS),
    ]
    reference = forest.predict(X_test)
    return pd.DataFrame(
        {
            "method": method,
            "fidelity": forest.output.fidelity(said := model.predict(X_test), reference),
            "score": forest.output.score(said, y_test.to_numpy()),
        }
        for method, model in models
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--splits", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.splits)
    closed, errors = [], []
    for name, load in TABLES.items():
        X, y = load()
        each = Parallel(-1)(delayed(one_split)(X, y, args.engine, seed) for seed in seeds)
        splits = pd.concat(each, keys=seeds, names=["seed"]).groupby(["seed", "method"], sort=False)
        means, scores = splits.mean().groupby("method", sort=False).mean(), splits["score"].mean()
        gains = scores.unstack().sub(scores[:, "random"], axis=0)
        gap = gains["forest"].mean()
        means["gap_closed"] = gains.mean() / gap
        # That of a ratio of means, by the delta method. It is over the splits of this one table.
        expected = np.outer(gains["forest"], gains.mean() / gap)
        means["standard_error"] = (gains - expected).sem() / abs(gap)
        closed.append(means["gap_closed"])
        errors.append(means["standard_error"])
        print(f"\n{name}, {args.splits} splits\n{means.round(4).to_string()}", flush=True)
    means = pd.DataFrame({"gap_closed": sum(closed) / len(closed)})
    means["standard_error"] = np.linalg.norm(errors, axis=0) / len(errors)
    print(f"\nOn average\n{means.round(4)}")


if __name__ == "__main__":
    main()
