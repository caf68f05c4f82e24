"""Select a few trees that together imitate the forest, and optionally refit them.

Trees are added and swapped greedily, to bring their mean close to the forest's on synthetic rows.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any, Literal

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.cautions import warn, warn_and_note
from pyrf_structure._support.progress import progress
from pyrf_structure._support.threads import one_blas_thread
from pyrf_structure.errors import InputError, check_choice, check_count, check_seed, refuse_targets
from pyrf_structure.forest import Forest
from pyrf_structure.forest.predicting import forest_decisions
from pyrf_structure.inputs.cases import encode_cases
from pyrf_structure.inputs.readers import read_forest
from pyrf_structure.surrogates.synthetic_rows import (
    SyntheticRows,
    make_synthetic_rows,
    synthetic_and_spare_rows,
)
from pyrf_structure.surrogates.trees.pool import TreePool, make_pool
from pyrf_structure.surrogates.trees.refitting import THOROUGH, Refitter

_NEARER_ROWS: dict[str, Any] = {"n_neighbors": 10, "step": 0.8}  # which suit a refit better
_CHECKING_ROWS = 6_000
_MARGIN = 1.25  # trees disagree up to this much more on new rows than on synthetic ones
_REFITTED = (
    "Leaf values{} were refitted: the trees follow the forest together, but one alone is no longer "
    "the tree that was grown, nor a good model."
)

_MOST_ROUNDS = 10


def select_trees(
    forest: Any,
    X: Any,
    n_trees: int | None = None,
    *,
    fidelity: float | None = None,
    refit: bool | Literal["thresholds"] = False,
    seed: int = 0,
) -> Forest:
    """A few trees that together follow the forest. ``tree_ids`` says which they are.

    Parameters
    ----------
    forest : Forest, object or path
        A forest whose trees are averaged, not boosted.
    X : DataFrame or array
        The training rows, without targets. Keep test rows out of it.
    n_trees : int, optional
        How many trees; 3 unless ``fidelity`` is given.
    fidelity : float, optional
        Take the fewest trees found to reach this agreement with the forest (the share of equal
        classes, or R squared) on synthetic rows from a quarter of ``X`` that is not used for
        choosing. A cautious estimate of it is in ``options["fidelity"]``; if only the whole forest
        will do, a warning says so.
    refit : bool or "thresholds", default False
        True keeps the splits but refits the leaf values, which usually follows the forest more
        closely. Other trees may then be chosen: those whose splits serve the refit best.
        ``"thresholds"`` also moves the thresholds, and keeps each tree's shape and variables.
    seed : int, default 0
        Fixes the rows on which the trees are tried.

    Returns
    -------
    Forest
        The chosen trees, which predict like any other forest.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> forest = prs.fit_forest(X, y, engine="sklearn", n_trees=10)
    >>> len(prs.select_trees(forest, X, n_trees=3).tree_ids)
    3
    """
    forest = read_forest(forest)
    forest.output.require_averaging("Selecting trees")
    if moves_thresholds := isinstance(refit, str):
        check_choice("refit", refit, ["thresholds"])
    rng, cases = np.random.default_rng(check_seed(seed)), encode_cases(forest, X)
    if fidelity is None:
        refuse_targets(n_trees, "select_trees(forest, X, n_trees=3)")
        count = check_count("n_trees", 3 if n_trees is None else n_trees)
        if count > len(forest):
            raise InputError(f"Cannot select {count} of {len(forest)} trees; ask for fewer.")
        near = _NEARER_ROWS if refit else {}
        pool = make_pool(make_synthetic_rows(forest, cases, rng, **near), least=count)
        return select(pool, count, Refitter(pool, THOROUGH, moves_thresholds) if refit else None)
    if n_trees is not None:
        raise InputError("Give n_trees or fidelity, not both.")
    if not isinstance(fidelity, Real) or not 0 < fidelity <= 1:
        raise InputError(f"fidelity is {fidelity!r}; give a share above 0 and at most 1.")
    synthetic, spare = synthetic_and_spare_rows(forest, cases, seed)
    checking = make_synthetic_rows(forest, spare, rng, _CHECKING_ROWS, has_in_bag_counts=False)
    pool = make_pool(synthetic)
    refitter = Refitter(pool, moves_thresholds=moves_thresholds) if refit else None
    return _select_for_fidelity(pool, checking, fidelity, refitter)


@one_blas_thread()
def select(pool: TreePool, n_trees: int, refitter: Refitter | None = None) -> Forest:
    candidates = next(islice(_growing_selections(pool), n_trees - 1, None))
    return _as_forest(pool, candidates, refitter)


@one_blas_thread()
def _select_for_fidelity(
    pool: TreePool, checking: SyntheticRows, wanted: float, refitter: Refitter | None
) -> Forest:
    """The fewest trees that reach the fidelity on the ``checking`` rows.

    Those are synthetic too: on the spare rows themselves, trees agree because they were grown on
    them.
    """
    forest, output = pool.forest, pool.forest.output
    reference = output.decisions(checking.outputs)
    if (constant := output.constant_fidelity(reference)) >= wanted:
        warn(
            f"Giving every row one class already has a fidelity of {constant:.3f}, so {wanted} "
            "says little; ask for more, or judge the probabilities with evaluate."
        )
    for candidates in progress(_growing_selections(pool), "Adding trees"):
        small = _as_forest(pool, candidates, refitter)
        shortfall = 1 - output.fidelity(forest_decisions(small, checking.rows), reference)
        reached = 1 - _MARGIN * shortfall
        if reached >= wanted and len(small) < len(forest):
            note = (
                f"Fidelity on new rows is about {reached:.3f} or more, judged from "
                f"{len(checking.real):,} rows that were not used for choosing; a constant reaches "
                f"{constant:.3f}."
            )
            break
    else:
        small, reached = forest.subset(range(len(forest))), 1.0
        note = warn_and_note(
            f"No selection reached a fidelity of {wanted}, so this is the whole forest."
        )
    options = {**small.options, "fidelity": reached}
    return replace(small, notes=(*small.notes, note), options=options)


def _as_forest(pool: TreePool, candidates: list[int], refitter: Refitter | None) -> Forest:
    notes = [f"{len(candidates)} of {len(pool.forest)} trees, selected to follow the forest."]
    if refitter:
        small = refitter.best_from(candidates)
        are_moved = refitter.moves_thresholds and not all(one.surrogates for one in small.trees)
        notes.append(_REFITTED.format(" and thresholds" * are_moved))
    else:
        small = pool.forest.subset(pool.trees[candidates])
    options = {**small.options, "refit": refitter is not None}
    return replace(small, notes=(*small.notes, *notes), options=options)


def _growing_selections(pool: TreePool) -> Iterator[list[int]]:
    """Sets of 1, 2, 3, ... candidates: add the best, then swap for as long as that helps."""
    products, chosen = pool.error_products, list[int]()
    for _ in pool.trees:
        chosen.append(_best_beside(products, products[chosen].sum(axis=0), chosen))
        sums = products[chosen].sum(axis=0)
        for _ in range(_MOST_ROUNDS):
            before = list(chosen)
            for place, old in enumerate(before):
                others = chosen[:place] + chosen[place + 1 :]
                chosen[place] = _best_beside(products, sums - products[old], others)
                sums += products[chosen[place]] - products[old]
            if chosen == before:
                break
        yield sorted(chosen)


def _best_beside(products: Floats, sums: Floats, others: list[int]) -> int:
    costs = np.diag(products) + 2 * sums
    costs[others] = np.inf
    return int(costs.argmin())
