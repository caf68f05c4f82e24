"""New leaf values for a few trees, so that their mean follows the forest."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, lsqr

from pyrf_structure.forest import Forest
from pyrf_structure.representatives.pool import Pool
from pyrf_structure.representatives.ridge import RIDGE, path_matrix, reached_matrix

_MOST_ITERATIONS = 200


def refit_leaves(pool: Pool, candidates: list[int]) -> Forest:
    subset = pool.forest.subset(pool.trees[candidates])
    paths = sparse.block_diag([path_matrix(tree) for tree in subset.trees], format="csr")
    design = aslinearoperator(reached_matrix(pool, candidates)) @ aslinearoperator(paths)
    mean = pool.goal.mean(axis=0)
    coefficients = [
        lsqr(design, pool.scales * output, damp=np.sqrt(RIDGE), iter_lim=_MOST_ITERATIONS)[0]
        for output in (pool.goal - mean).T
    ]
    fitted = mean + len(candidates) * (paths @ np.column_stack(coefficients))
    values = subset.output.as_leaf_values(fitted)
    ends = np.cumsum([tree.n_nodes for tree in subset.trees])
    parts = zip(subset.trees, np.split(values, ends[:-1]), strict=True)
    return replace(
        subset,
        trees=tuple(tree.replace(value=value) for tree, value in parts),
        aggregation=replace(subset.aggregation, kind="mean"),
    )
