"""Make synthetic rows, on which a small model learns to imitate the forest.

A forest has all but memorised its training rows, so they say little about it. Rows made from near
neighbours (Bucila, Caruana and Niculescu-Mizil, 2006) look like data that it has not seen. Moving
all numbers along the difference of two neighbours keeps their correlations.

A synthetic row takes each of the user's variables from some given row, and is stored as those rows'
indices. So a category's dummies stay together, and the row can be read both in the model's terms
and in the user's.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.memory import check_memory
from pyrf_structure._support.progress import progress
from pyrf_structure._support.sampling import hold_out, sample_indices
from pyrf_structure.errors import InputError
from pyrf_structure.evidence.splits import Splits, list_splits, nearest_point
from pyrf_structure.evidence.training_rows import in_bag_counts_for, outputs_when_unseen
from pyrf_structure.forest import Feature, Forest
from pyrf_structure.forest.preprocessing.restating import Restatement, in_users_terms
from pyrf_structure.forest.traversal import find_leaves, value_adder
from pyrf_structure.inputs.cases import Cases

_N_SYNTHETIC = 24_000
_MOST_KEPT_TREES = 500
FEWEST_TO_SPLIT = 8

_FEWEST_SYNTHETIC, _MOST_CELLS = 6_400, 6_400_000
_MOST_ROWS, _MOST_REAL_ROWS = 4_000, 12_000
_NEIGHBORS, _STEP = 30, 0.6  # a number moves by that share of the difference between two of them
_ROWS_AT_ONCE = 64
_SWAPPED_SHARE = 0.25
_CHECKED_SHARE = 0.25
_GROUPS_OF_TREES = 8
_MOST_TREES_FOR_GAINS = 100


@dataclass(frozen=True, eq=False)
class SyntheticRows:
    """Synthetic rows, and the trees' answers for them."""

    forest: Forest
    real: Cases  # a sample of the given rows
    cases: Cases  # the part of that sample from which the synthetic rows were made
    has_in_bag_counts: bool  # they are known to be training rows, whose counts the model keeps
    origins: Ints  # for each synthetic row, the case that was moved
    sources: Ints  # (n_variables, n_synthetic): the case that gave each of the user's variables
    rows: Floats  # the synthetic rows as the trees read them
    leaves: dict[int, Ints]  # the leaf that each row reaches, in a random few hundred of the trees
    total: Floats  # the leaf values, summed over all trees

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def outputs(self) -> Floats:
        return self.outputs_of(self.total, len(self.forest))

    def outputs_of(self, total: Floats, n_trees: int) -> Floats:
        return self.forest.output.within_range(self.forest.output.of_total(total, n_trees))

    def totals_by_group(self, rows: Ints) -> tuple[Floats, Ints]:
        """Some rows' leaf values, summed within a few groups of trees; and the groups' sizes."""
        if self.forest.is_boosted:  # a part of its trees is no model
            return self.total[None, rows], np.array([len(self.forest)])
        groups = np.arange(len(self.leaves)) % _GROUPS_OF_TREES
        totals = np.zeros((groups.max() + 1, len(rows), self.total.shape[1]))
        add_values = value_adder(self.forest.trees, len(self))
        for group, (index, leaves) in zip(groups, self.leaves.items(), strict=True):
            add_values(totals[group], self.forest.trees[index], leaves.take(rows).astype(np.int32))
        return totals, np.bincount(groups)

    @cached_property
    def mean_output(self) -> Floats:
        """The forest's mean output on new rows. Synthetic rows overstate a rare class."""
        is_known = self.has_in_bag_counts
        return outputs_when_unseen(self.forest, self.real, has_in_bag_counts=is_known).mean(axis=0)

    @cached_property
    def splits(self) -> Splits:
        """The splits of some of the trees, on the user's variables."""
        some = self.forest.subset(range(min(len(self.forest), _MOST_TREES_FOR_GAINS)))
        return list_splits(in_users_terms(some), self.cases.restated)

    def leading_variables(self, most: int) -> Ints:
        """The user's variables on which the trees gain most, in their own order."""
        shares = self.splits.shares_of_gain(len(self.sources))
        return np.sort(np.argsort(-shares, kind="stable")[:most])


def make_synthetic_rows(
    forest: Forest,
    cases: Cases,
    rng: np.random.Generator,
    n_rows: int = _N_SYNTHETIC,
    has_in_bag_counts: bool | None = None,
    *,
    n_neighbors: int = _NEIGHBORS,
    step: float = _STEP,
) -> SyntheticRows:
    """Make synthetic rows from the cases, and run them through the forest.

    Give ``has_in_bag_counts`` if the cases are a part of the table, since only the whole can be
    checked.
    """
    if not len(cases):
        raise InputError("X has no rows; give the rows that the forest was trained on.")
    forest.aggregation.require_modelled()
    if forest.tree_ids is not None:
        forest.output.require_averaging("Predicting from a subset of trees")
    restatement, width = Restatement(forest), len(forest.features)
    n_rows = min(n_rows, max(_MOST_CELLS // width, _FEWEST_SYNTHETIC))
    kept = set(sample_indices(len(forest), _MOST_KEPT_TREES, rng).tolist())
    per_row = 20 * width + 4 * len(kept) + 16 * forest.output.n_leaf_values
    check_memory(n_rows * per_row, "Making synthetic rows", "fit on fewer variables")
    if has_in_bag_counts is None:
        has_in_bag_counts = in_bag_counts_for(forest, cases) is not None
    real = cases.take(sample_indices(len(cases), _MOST_REAL_ROWS, rng))
    cases = real.take(sample_indices(len(real), _MOST_ROWS, rng))
    origins = np.arange(n_rows) % len(cases)
    columns = cases.unfilled.T.copy()
    sources = _draw_sources(restatement.features, columns, origins, n_neighbors, step, rng)
    by_variable = zip(cases.rows.T.copy(), restatement.variable_of, strict=True)
    rows = np.array([values.take(sources[variable]) for values, variable in by_variable]).T.copy()
    leaves, total = leaves_and_total(forest, rows, kept)
    return SyntheticRows(
        forest, real, cases, has_in_bag_counts, origins, sources, rows, leaves, total
    )


def leaves_and_total(
    forest: Forest, rows: Floats, kept: Container[int]
) -> tuple[dict[int, Ints], Floats]:
    """From one walk: the rows' leaves in the ``kept`` trees, and the sum of all leaf values."""
    leaves, total = {}, np.zeros((len(rows), forest.output.n_leaf_values))
    add_values, walks = value_adder(forest.trees, len(rows)), find_leaves(forest.trees, rows)
    for index, reached in enumerate(progress(walks, "Predicting", len(forest))):
        add_values(total, forest.trees[index], reached)
        if index in kept:
            leaves[index] = reached.astype(np.min_scalar_type(forest.trees[index].n_nodes))
    return leaves, total


def synthetic_and_spare_rows(
    forest: Forest, cases: Cases, seed: int
) -> tuple[SyntheticRows, Cases]:
    """Synthetic rows from three quarters of the cases, and the other cases for checking."""
    rng, n_rows = np.random.default_rng(seed), len(cases)
    if n_rows < FEWEST_TO_SPLIT:
        raise InputError(
            f"X has {n_rows} rows, too few to keep some for checking; give {FEWEST_TO_SPLIT}."
        )
    choosing, checking = map(cases.take, hold_out(n_rows, round(_CHECKED_SHARE * n_rows), rng))
    has_in_bag_counts = in_bag_counts_for(forest, replace(cases, target=None)) is not None
    return make_synthetic_rows(forest, choosing, rng, has_in_bag_counts=has_in_bag_counts), checking


def _draw_sources(
    features: Sequence[Feature],
    columns: Floats,
    origins: Ints,
    n_neighbors: int,
    step: float,
    rng: np.random.Generator,
) -> Ints:
    """For each variable and synthetic row, the case whose value it takes.

    Numbers move along the difference of two neighbours, and some categories are a neighbour's.
    """
    neighbors = _nearest_neighbors(_standardized(features, columns), n_neighbors)
    near, far = neighbors[origins, rng.integers(neighbors.shape[1], size=(2, len(origins)))]
    sources = np.empty((len(columns), len(origins)), dtype=np.int16)
    for index, (feature, values) in enumerate(zip(features, columns, strict=True)):
        sources[index] = np.where(rng.random(len(origins)) < _SWAPPED_SHARE, near, origins)
        if not feature.levels:
            with np.errstate(invalid="ignore", over="ignore"):
                moved = values[origins] + step * (values[near] - values[far])
            is_known = np.isfinite(moved)
            sources[index, is_known] = _closest_seen(moved[is_known], values)
    return sources


def _closest_seen(moved: Floats, values: Floats) -> Ints:
    """The rows with the closest values. Counts stay whole, and nothing leaves the data's range."""
    known = np.flatnonzero(np.isfinite(values))
    seen, first = np.unique(values[known], return_index=True)
    return known[first][nearest_point(seen, moved)]


def _standardized(features: Sequence[Feature], columns: Floats) -> Floats:
    """Columns on one scale: standard scores, and an indicator for each common category."""
    scaled = []
    for feature, values in zip(features, columns, strict=True):
        if feature.levels:
            codes, counts = np.unique(values, return_counts=True)
            scaled += [values == code for code in codes[100 * counts > len(values)]]
        elif (known := values[np.isfinite(values)]).size and known.std():
            scaled.append(np.where(np.isfinite(values), values - known.mean(), 0) / known.std())
    return np.column_stack(scaled or [np.zeros(columns.shape[1])]).astype(np.float64)


def _nearest_neighbors(points: Floats, most: int) -> Ints:
    # Whole numbers make the products exact, so neighbours do not depend on BLAS or its threads.
    points = np.round(64 * points)
    halves, count = (points**2).sum(axis=1) / 2, max(min(most, len(points) // 4), 1)
    nearest = []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        distances = points[start : start + _ROWS_AT_ONCE] @ points.T
        np.subtract(halves, distances, out=distances)
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest.append(np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count], axis=1))
    return np.vstack(nearest)
