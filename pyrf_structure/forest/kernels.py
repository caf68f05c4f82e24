"""The compiled twins of the NumPy walks in ``traversal``. Importing this loads numba.

Rows go down a tree together: each split divides a list of them, reading one column. No step waits
for the one before, nor hangs on a branch that the processor must guess, so this is several times as
fast as walking row by row. Indices are unsigned, which spares numba its check for negative ones.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.compiled import inlined, kernel
from pyrf_structure._support.progress import progress
from pyrf_structure.forest.tree import Tree, value_rows, variables_read

Branches = tuple[Ints, Ints, Ints, Floats, Bools, Ints, Bools]
Values = tuple[Floats, int]
ByVariable = NDArray[Any]
Lists = NDArray[Any]

ZERO, ONE = np.uint64(0), np.uint64(1)
WHOLE = (ZERO, np.uint64(0xFFFFFFFF))

_FEW_TREES = 30  # which may leave most columns of a wide table unread
_ROWS_A_TILE = 64

# An entry of a list holds a row, the row that lends it the permuted value, and the repeat.
_MASK, _DONOR, _REPEAT = np.uint64(2**24 - 1), np.uint64(24), np.uint64(48)


def branches_of(tree: Tree) -> Branches:
    by_set = tree.category_row, tree.left_categories
    return tree.left, tree.right, tree.feature, tree.threshold, tree.missing_left, *by_set


def columns_for(trees: Sequence[Tree], rows: Floats) -> ByVariable:
    """Shape (n_variables, n_rows); in single precision where that loses nothing, to fit the cache.

    Columns that the trees do not read may be left unset.
    """
    rows, needed = np.ascontiguousarray(rows, dtype=np.float64), np.arange(rows.shape[1])
    if len(trees) <= _FEW_TREES:
        needed = np.intersect1d(needed, np.concatenate([[-1], *map(variables_read, trees)]))
    columns: ByVariable = np.empty(rows.shape[::-1], dtype=np.float32)
    if not _copy_exactly(rows, needed, columns):
        columns = np.empty(rows.shape[::-1])
        _copy_exactly(rows, needed, columns)
    return columns


def walk(tree: Tree, columns: ByVariable) -> Ints:
    reached = np.empty(columns.shape[1], dtype=np.int32)
    if tree.surrogates is None:
        route(branches_of(tree), columns, np.arange(len(reached), dtype=np.uint32), reached)
    else:
        tests, onward = tree.surrogates
        _follow_tests(branches_of(tests), onward, columns, reached)
    return reached


@kernel
def _follow_tests(tests: Branches, onward: Ints, columns: ByVariable, reached: Ints) -> None:
    _, _, feature, threshold, missing_goes_left, set_row, sets = tests
    last = sets.shape[1] - 1
    for row in range(len(reached)):
        at = 0
        while at >= 0:
            value = columns[feature[at], row]
            if value != value:
                goes_left = missing_goes_left[at]
            elif set_row[at] < 0:
                goes_left = value <= threshold[at]
            else:
                goes_left = sets[set_row[at], int(value) if 0 <= value <= last else last]
            at = onward[at, 0 if goes_left else 1]
        reached[row] = ~at


def values_of(tree: Tree) -> Values:
    """The tree's table of values, and up to which row it holds leaves that are of one class."""
    return tree._values, 0 if tree._value_rows is None else tree._values.shape[1]


def add_values(total: Floats, tree: Tree, leaves: Ints) -> None:
    _add_rows(total, values_of(tree), value_rows(tree, leaves))


@kernel
def _add_rows(total: Floats, values: Values, chosen: Ints) -> None:
    table, last_pure = values
    for row in range(np.uint64(len(chosen))):
        own = np.uint64(chosen[row])
        if 0 < chosen[row] <= last_pure:
            total[row, own - ONE] += 1
        else:
            for output in range(np.uint64(total.shape[1])):
                total[row, output] += table[own, output]


@kernel
def _copy_exactly(rows: Floats, needed: Ints, columns: ByVariable) -> bool:
    for start in range(0, len(rows), _ROWS_A_TILE):
        has_changed = False
        for variable in needed:
            for row in range(start, min(start + _ROWS_A_TILE, len(rows))):
                value = rows[row, variable]
                columns[variable, row] = value
                has_changed |= (columns[variable, row] != value) & (value == value)
        if has_changed:
            return False
    return True


@inlined
def partition(
    tree: Branches,
    node: Any,
    columns: ByVariable,
    column: Any,
    field: tuple[Any, Any],
    lists: Lists,
    source: Any,
    target: Any,
    start: Any,
    stop: Any,
) -> Any:
    """Copy a stretch of one list to another, those that go left first; return where they end.

    ``field`` is the shift and the mask that take a row's number out of an entry.
    """
    threshold, missing_goes_left = tree[3][node], tree[4][node]
    set_row, sets = tree[5][node], tree[6]
    front, back, last = start, stop - ONE, sets.shape[1] - 1
    for place in range(start, stop):
        entry = lists[source, place]
        value = columns[column, (entry >> field[0]) & field[1]]
        if set_row < 0:
            goes_left = not value > threshold if missing_goes_left else value <= threshold
        elif value != value:
            goes_left = missing_goes_left
        else:
            goes_left = sets[set_row, int(value) if 0 <= value <= last else last]
        # Written at both ends, and kept at one.
        lists[target, front] = lists[target, back] = entry
        front += np.uint64(goes_left)
        back -= ONE - np.uint64(goes_left)
    return front


@kernel
def route(tree: Branches, columns: ByVariable, rows: Lists, reached: Ints) -> Lists:
    """Set the leaves that ``rows`` reach, and order them so that each node's lie together.

    Returns a row for each node: where its rows start and stop, and a working number.
    """
    left, right, feature = tree[:3]
    lists = np.empty((2, len(rows)), dtype=np.uint32)
    stretches = np.empty((len(left), 3), dtype=np.uint64)
    for node in range(len(left)):
        stretches[node, 0] = stretches[node, 1] = stretches[node, 2] = 0
    for place in range(len(rows)):
        lists[0, place] = rows[place]
    stretches[0, 1] = len(rows)
    for node in range(np.uint64(len(left))):
        start, stop, source = stretches[node, 0], stretches[node, 1], stretches[node, 2]
        if start == stop:
            continue
        if left[node] < 0:
            for place in range(start, stop):
                rows[place] = lists[source, place]
                reached[lists[source, place]] = node
            continue
        target, column = ONE - source, np.uint64(feature[node])
        middle = partition(tree, node, columns, column, WHOLE, lists, source, target, start, stop)
        for child, first, end in ((left[node], start, middle), (right[node], middle, stop)):
            stretches[child, 0], stretches[child, 1], stretches[child, 2] = first, end, target
    return stretches


@kernel
def node_means_compiled(
    left: Ints, right: Ints, weights: Floats, leaf_values: Floats
) -> tuple[Floats, Floats]:
    counts, values = weights.copy(), leaf_values.copy()
    for node in range(len(left) - 1, -1, -1):  # children come after their parents
        first, second = left[node], right[node]
        if first >= 0:
            counts[node] = counts[first] + counts[second]
            share = counts[second] / counts[node]
            for output in range(values.shape[1]):
                rise = values[second, output] - values[first, output]
                values[node, output] = values[first, output] + share * rise
    return counts, values


class CompiledPermutation:
    """A permuted row is walked again only from the first split on that variable down."""

    def __init__(self, trees: Sequence[Tree], rows: Floats, is_used: Bools, donors: Ints) -> None:
        self._trees, self._columns = trees, columns_for(trees, rows)
        self._is_used, self._donors = is_used, donors

    def __call__(self, sets: Ints) -> tuple[Floats, Floats]:
        columns, donors = self._columns, self._donors
        totals = np.zeros((columns.shape[1], self._trees[0]._values.shape[1]))
        deltas = np.zeros((sets.max() + 1, len(donors), *totals.shape))
        for tree, is_used in zip(progress(self._trees, "Permuting"), self._is_used, strict=True):
            rows = np.flatnonzero(is_used).astype(np.uint32)
            of_tree = branches_of(tree), tree.parent, values_of(tree), value_rows(tree)
            _add_deltas(*of_tree, columns, rows, sets, donors, totals, deltas)
        return totals, deltas


@inlined
def _is_first_split(feature: Ints, parent: Ints, sets: Ints, node: int) -> bool:
    """Whether a split is on a permuted variable, and none above it is on one of that set."""
    number, above = sets[feature[node]], parent[node]
    while number >= 0 and above >= 0 and sets[feature[above]] != number:
        above = parent[above]
    return number >= 0 and above < 0


@kernel
def _add_deltas(
    tree: Branches,
    parent: Ints,
    values: Values,
    value_row: Ints,
    columns: ByVariable,
    rows: Ints,
    sets: Ints,
    donors: Ints,
    totals: Floats,
    deltas: Floats,
) -> None:
    left, right, feature = tree[:3]
    table, last_pure = values
    n_repeats, n_outputs = len(donors), np.uint64(table.shape[1])
    reached = np.empty(columns.shape[1], dtype=np.int32)
    stretches = route(tree, columns, rows, reached)
    for row in rows:
        reached[row] = value_row[reached[row]]
        for output in range(n_outputs):
            totals[row, output] += table[reached[row], output]

    lists = np.empty((2, len(rows) * n_repeats), dtype=np.uint64)
    waiting = np.empty((len(left), 4), dtype=np.uint64)
    for first in range(len(left)):
        is_unreached = stretches[first, 0] == stretches[first, 1]
        if left[first] < 0 or is_unreached or not _is_first_split(feature, parent, sets, first):
            continue
        number, count = sets[feature[first]], ZERO
        for repeat in range(np.uint64(n_repeats)):
            for place in range(stretches[first, 0], stretches[first, 1]):
                donor = np.uint64(donors[repeat, rows[place]])
                lists[0, count] = rows[place] | donor << _DONOR | repeat << _REPEAT
                count += ONE
        node, start, stop, source, n_waiting = np.uint64(first), ZERO, count, ZERO, 0
        while True:
            if left[node] >= 0:
                column, target = np.uint64(feature[node]), ONE - source
                field = (_DONOR if sets[column] == number else ZERO, _MASK)
                middle = partition(
                    tree, node, columns, column, field, lists, source, target, start, stop
                )
                waiting[n_waiting, 0], waiting[n_waiting, 1] = right[node], middle
                waiting[n_waiting, 2], waiting[n_waiting, 3] = stop, target
                if start < middle:
                    n_waiting += middle < stop
                    node, stop, source = np.uint64(left[node]), middle, target
                    continue
            else:
                new = np.uint64(value_row[node])
                is_pure = 0 < value_row[node] <= last_pure
                for place in range(start, stop):
                    row, repeat = lists[source, place] & _MASK, lists[source, place] >> _REPEAT
                    own = np.uint64(reached[row])
                    if is_pure and 0 < reached[row] <= last_pure:
                        deltas[number, repeat, row, new - ONE] += own != new
                        deltas[number, repeat, row, own - ONE] -= own != new
                    elif own != new:
                        for output in range(n_outputs):
                            change = table[new, output] - table[own, output]
                            deltas[number, repeat, row, output] += change
                if not n_waiting:
                    break
                n_waiting -= 1
            node, start = waiting[n_waiting, 0], waiting[n_waiting, 1]
            stop, source = waiting[n_waiting, 2], waiting[n_waiting, 3]
