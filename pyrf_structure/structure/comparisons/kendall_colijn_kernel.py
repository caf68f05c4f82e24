"""Kendall-Colijn as compiled kernels. Importing this loads numba.

Two ideas keep memory linear in nodes and time proportional to the labels really shared:

- An index lists, for each label, the trees that have it once. One tree's shared labels with all
  later trees are read off that index, so labels that a pair does not share are never visited.
- A node's path from the root is one word of left and right turns. The depth of the common ancestor
  of two nodes is the number of leading bits on which their words agree.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import boolean
from numba.extending import intrinsic
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Bools, Ints
from pyrf_structure._support.compiled import kernel
from pyrf_structure._support.threads import map_threads
from pyrf_structure.structure.comparisons.condensed import (
    Condensed,
    count_pairs,
    row_blocks,
    row_start,
)
from pyrf_structure.structure.comparisons.job import Job
from pyrf_structure.structure.comparisons.nodes import Nodes, max_depths

_Bits = NDArray[np.uint64]

# A word holds this many turns, and then a 1 that marks their end.
_TURNS = 63
_TOP_BIT = np.uint64(1 << _TURNS)
_ONE = np.uint64(1)


@intrinsic
def _count_leading_zeros(typing_context: Any, word: Any) -> Any:
    """The processor's own count, which numba has no public name for."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero_is_undefined = context.get_constant(boolean, False)
        return builder.ctlz(arguments[0], zero_is_undefined)

    return word(word), generate


# numba supplies the first argument itself.
_leading_zeros: Callable[[Any], int] = _count_leading_zeros  # type: ignore[assignment]


class _Index(NamedTuple):
    """Once-only nodes lie in slots, by label and then by tree; ``*_at`` describe each slot's node.

    ``slots`` lists them again tree by tree, with where the slots of their labels end.
    """

    tree_starts: Ints
    slots: Ints
    slot_ends: Ints
    tree_at: Ints
    node_at: Ints
    word_at: _Bits


def kendall_colijn_numba(job: Job) -> tuple[Condensed, Condensed]:
    n_trees, index = job.n_trees, _make_index(job)
    is_deep, ancestry = job.per_tree(max_depths) > _TURNS, None
    if is_deep.any():  # or else the code for trees too deep for a word is not even compiled
        steps_up = [np.arange(len(nodes.parent)) - nodes.parent for nodes in job.batches]
        ancestry = np.concatenate(steps_up), np.concatenate([one.depth for one in job.batches])
    squares = np.zeros(count_pairs(n_trees), dtype=np.int64)
    shared = np.zeros(count_pairs(n_trees), dtype=np.int32)

    def fill(rows: tuple[int, int]) -> None:
        pairs = slice(row_start(n_trees, rows[0]), row_start(n_trees, rows[1]))
        free, listed = np.empty(n_trees, np.int64), np.empty((2, len(index.tree_at)), np.int32)
        scratch = np.empty((4, np.diff(index.tree_starts).max()), dtype=np.uint64)
        results = squares[pairs], shared[pairs]
        _compare_rows(*rows, index, is_deep, ancestry, free, *listed, scratch, *results)

    map_threads(fill, row_blocks(n_trees), job.n_threads, "Kendall-Colijn")
    return Condensed(squares, is_squared=True), Condensed(shared)


def _make_index(job: Job) -> _Index:
    def path_words(nodes: Nodes) -> _Bits:
        words = np.full(len(nodes.left), _TOP_BIT)
        _fill_words(nodes.left, nodes.right, nodes.depth, words)
        return words

    labels, words = job.labels, job.per_tree(path_words)
    ends = np.bincount(labels.label[labels.is_once], minlength=1).cumsum()
    slots, slot_ends, tree_at, node_at = np.empty((4, ends[-1]), dtype=np.int32)
    starts = np.zeros(job.n_trees + 1, dtype=np.int64)
    index = _Index(starts, slots, slot_ends, tree_at, node_at, np.empty(ends[-1], dtype=np.uint64))
    entries = labels.sizes, labels.label, labels.node, labels.is_once
    _fill_index(*entries, words, np.append(0, ends[:-1]), ends, index)
    return index


@kernel
def _fill_words(left: Ints, right: Ints, depth: Ints, words: _Bits) -> None:
    for node in range(len(left)):  # parents come first
        if left[node] < 0:
            continue
        if depth[node] >= _TURNS:
            words[left[node]] = words[right[node]] = words[node]
        else:
            end = _TOP_BIT >> np.uint64(depth[node])
            words[right[node]] = words[node] | (end >> _ONE)
            words[left[node]] = words[right[node]] ^ end


@kernel
def _fill_index(
    sizes: Ints,
    label: Ints,
    node: Ints,
    is_once: Bools,
    words: _Bits,
    free: Ints,
    ends: Ints,
    index: _Index,
) -> None:
    tree_starts, slots, slot_ends, tree_at, node_at, word_at = index
    first = n_slots = 0
    for tree in range(len(sizes)):
        for entry in range(first, first + sizes[tree]):
            if is_once[entry]:
                slot, end = free[label[entry]], ends[label[entry]]
                free[label[entry]] += 1
                tree_at[slot], node_at[slot], word_at[slot] = tree, node[entry], words[node[entry]]
                if slot + 1 < end:  # a later tree has this label too
                    slots[n_slots], slot_ends[n_slots] = slot, end
                    n_slots += 1
        first += sizes[tree]
        tree_starts[tree + 1] = n_slots


@kernel
def _compare_rows(
    start: int,
    stop: int,
    index: _Index,
    is_deep: Bools,
    ancestry: tuple[Ints, Ints] | None,
    free: Ints,
    mine: Ints,
    theirs: Ints,
    scratch: _Bits,
    squares: Ints,
    shared: Ints,
) -> None:
    tree_starts, slots, slot_ends, tree_at, node_at, word_at = index
    n_trees, row = len(is_deep), 0
    for tree in range(start, stop):
        counts = shared[row : row + n_trees - tree - 1]
        for entry in range(tree_starts[tree], tree_starts[tree + 1]):
            for slot in range(slots[entry] + 1, slot_ends[entry]):
                counts[tree_at[slot] - tree - 1] += 1
        n_listed = 0
        for later in range(len(counts)):
            free[tree + 1 + later] = n_listed
            n_listed += counts[later]
        for entry in range(tree_starts[tree], tree_starts[tree + 1]):
            for slot in range(slots[entry] + 1, slot_ends[entry]):
                place = free[tree_at[slot]]
                free[tree_at[slot]] = place + 1
                mine[place], theirs[place] = slots[entry], slot
        for later in range(len(counts)):
            other = tree + 1 + later
            pair = slice(free[other] - counts[later], free[other])
            if ancestry is not None and (is_deep[tree] or is_deep[other]):
                total = _sum_deep(mine[pair], theirs[pair], node_at, word_at, *ancestry)
            else:
                total = _sum_squares(mine[pair], theirs[pair], word_at, scratch)
            squares[row + later] = total
        row += len(counts)


@kernel
def _sum_squares(mine: Ints, theirs: Ints, word_at: _Bits, scratch: _Bits) -> int:
    word_a, end_a, word_b, end_b = scratch[0], scratch[1], scratch[2], scratch[3]
    total = np.int64(0)
    for k in range(len(mine)):
        a, b = word_at[mine[k]], word_at[theirs[k]]
        last_a, last_b = a & (~a + _ONE), b & (~b + _ONE)
        off_diagonal = np.int64(0)
        for j in range(k):
            in_a = np.int64(_leading_zeros((a ^ word_a[j]) | last_a | end_a[j]))
            in_b = np.int64(_leading_zeros((b ^ word_b[j]) | last_b | end_b[j]))
            off_diagonal += (in_a - in_b) * (in_a - in_b)
        diagonal = np.int64(_leading_zeros(last_a)) - np.int64(_leading_zeros(last_b))
        total += 2 * off_diagonal + diagonal * diagonal
        word_a[k], end_a[k], word_b[k], end_b[k] = a, last_a, b, last_b
    return int(total)


@kernel
def _sum_deep(
    mine: Ints, theirs: Ints, node_at: Ints, word_at: _Bits, steps_up: Ints, depth: Ints
) -> int:
    total = 0
    for k in range(len(mine)):
        for j in range(k + 1):
            in_a = _ancestor_depth(mine[k], mine[j], node_at, word_at, steps_up, depth)
            in_b = _ancestor_depth(theirs[k], theirs[j], node_at, word_at, steps_up, depth)
            total += (1 if j == k else 2) * (in_a - in_b) ** 2
    return total


@kernel
def _ancestor_depth(
    first: int, second: int, node_at: Ints, word_at: _Bits, steps_up: Ints, depth: Ints
) -> int:
    a, b = word_at[first], word_at[second]
    agreed = np.int64(_leading_zeros((a ^ b) | (a & (~a + _ONE)) | (b & (~b + _ONE))))
    if agreed < _TURNS:
        return int(agreed)
    low, high = np.int64(node_at[first]), np.int64(node_at[second])
    while low != high:  # the node with the greater number cannot be the other's ancestor
        low, high = min(low, high), max(low, high)
        high -= steps_up[high]
    return int(depth[low])
