"""How often n_clusters="auto" is right where the answer is known.

python benchmarks/verdict.py [--engine r] [--seeds 50] [--first-seed 0]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import pyrf_structure as prs

N_ROWS, N_VARIABLES, TREES_A_SIGNAL = 300, 9, 33


def fit(X: np.ndarray, y: np.ndarray, task: str, n_trees: int, **options: object) -> prs.Forest:
    target = y > 0 if task == "classification" else y
    return prs.fit_forest(X, target, n_trees=n_trees, **options)


def trial(seed: int, task: str, engine: str) -> dict[str, bool]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS, N_VARIABLES))
    noise = fit(X, rng.normal(size=N_ROWS), task, 100, engine=engine, seed=seed)
    signals = [X[:, k] + X[:, k + 1] + rng.normal(scale=0.5, size=N_ROWS) for k in (0, 2, 4)]
    merged = prs.merge_forests(
        fit(X, y, task, TREES_A_SIGNAL, engine=engine, seed=3 * seed + k)
        for k, y in enumerate(signals)
    )
    truth = np.repeat(range(3), TREES_A_SIGNAL)
    right = {}
    for name, comparisons in (("five", prs.THESIS_COMPARISONS), ("prediction", "prediction")):
        of_noise, of_merged = (
            prs.cluster(prs.compare(forest, comparisons, X, backend="numba"), "auto")
            for forest in (noise, merged)
        )
        recovered = adjusted_rand_score(truth, of_merged.labels) >= 0.9
        right[f"noise, {name}: answers 1"] = of_noise.n_clusters == 1
        right[f"merged, {name}: answers 3, Rand >= 0.9"] = of_merged.n_clusters == 3 and recovered
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="sklearn")
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", prs.DataWarning)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    counts = {
        task: pd.DataFrame(trial(seed, task, args.engine) for seed in seeds).sum()
        for task in ("classification", "regression")
    }
    print(f"Right answers of {args.seeds}\n{pd.DataFrame(counts).sort_index()}")


if __name__ == "__main__":
    main()
