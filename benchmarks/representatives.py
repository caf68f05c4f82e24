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
METHODS = ["forest", "random_trees", "center_trees", "selected_trees", "refitted_trees"]


def one_split(X: pd.DataFrame, y: pd.Series, engine: str, seed: int) -> pd.DataFrame:
    warnings.simplefilter("ignore", prs.DataWarning)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
    forest = prs.fit_forest(X_train, y_train, engine=engine, seed=seed)
    analysis = prs.analyze(
        forest, X_train, X_test=X_test, y_test=y_test, backend="numba", seed=seed
    )
    return analysis.evaluation.representatives.assign(split=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--splits", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds, closed = range(args.first_seed, args.first_seed + args.splits), []
    for name, load in TABLES.items():
        X, y = load()
        splits = pd.concat(Parallel(-1)(delayed(one_split)(X, y, args.engine, s) for s in seeds))
        means = splits.groupby("method")[["fidelity", "score"]].mean().loc[METHODS]
        gain = means["score"] - means["score"]["random_trees"]
        means["gap_closed"] = gain / gain["forest"]
        closed.append(means["gap_closed"]["refitted_trees"])
        print(f"\n{name}, {args.splits} splits\n{means.round(4)}", flush=True)
    print(f"\nRefitted trees close {np.mean(closed):.0%} of the gap, on average over the tables.")


if __name__ == "__main__":
    main()
