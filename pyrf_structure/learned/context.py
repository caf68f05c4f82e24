"""What the steps of a consensus share. The forest and all rows are in the user's own columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.evidence.splits import Splits
from pyrf_structure.evidence.unseen import UnseenRows
from pyrf_structure.forest import Forest
from pyrf_structure.forest.traversal import node_means
from pyrf_structure.inputs.cases import Cases
from pyrf_structure.learned.additive import Basis, MainEffects, learn_basis
from pyrf_structure.learned.curves import Curves
from pyrf_structure.learned.shapes import ThresholdCluster, find_threshold_clusters


class RowsAndOutputs(NamedTuple):
    rows: Floats
    outputs: Floats
    clusters: Ints | None = None


@dataclass(frozen=True, eq=False)
class ConsensusContext:
    """Without training rows, ``rows`` is empty; without their targets, ``outputs`` is None."""

    forest: Forest
    sample: Cases | None  # of the training rows; ``rows`` and ``outputs`` are its
    rows: Floats
    outputs: Floats | None
    unseen: UnseenRows | None
    splits: Splits
    curves: Curves | None
    studied: Sequence[int]  # those searched for cuts and interactions, most important first
    group_members: Mapping[int, list[int]]  # each variable's correlated group, or itself alone
    shown_output: int | None  # the class to state changes for; None for whichever changes most

    def sorted_values(self, variable: int) -> Floats:
        values = self.rows[:, variable]
        return np.sort(values[np.isfinite(values)])

    @cached_property
    def clusters(self) -> dict[int, list[ThresholdCluster]]:
        """For each studied variable, where the trees' thresholds cluster; none for a category."""
        clusters: dict[int, list[ThresholdCluster]] = {variable: [] for variable in self.studied}
        for variable in self.studied:
            if not self.forest.features[variable].levels:
                splits, values = self.splits.on(variable), self.sorted_values(variable)
                clusters[variable] = find_threshold_clusters(splits, values)
        return clusters

    @cached_property
    def bases(self) -> dict[int, Basis]:
        bases = {}
        for variable, clusters in self.clusters.items():
            feature, steps = self.forest.features[variable], [one.threshold for one in clusters]
            bases[variable] = learn_basis(feature, self.rows[:, variable], steps)
        return bases

    @property
    def has_target(self) -> bool:
        return self.outputs is not None and bool(np.ptp(self.outputs, axis=0).any())

    def learning_and_checking_rows(
        self, rng: np.random.Generator
    ) -> tuple[RowsAndOutputs, RowsAndOutputs] | None:
        """Rows to learn a shape on, and others to check it on: the test rows, or else half."""
        if self.outputs is None or self.sample is None or len(self.rows) < 2:
            return None
        if self.unseen is not None and self.unseen.kind == "held-out":
            learning = RowsAndOutputs(self.rows, self.outputs)
            checking = RowsAndOutputs(
                self.unseen.cases.unfilled, self.unseen.outputs, self.unseen.clusters
            )
        else:
            learning, checking = (
                RowsAndOutputs(self.rows[half], self.outputs[half], self.sample.take(half).clusters)
                for half in self.sample.hold_out(len(self.rows) // 2, rng)
            )
        both_vary = all(len(np.unique(one.outputs, axis=0)) > 1 for one in (learning, checking))
        return (learning, checking) if both_vary else None

    def partial_residuals(self, variable: int, on_unseen: bool = False) -> tuple[Floats, Floats]:
        """A variable's known values, and the targets minus the effects of unrelated variables."""
        rows, residuals = self._residuals[on_unseen]
        own_effect = self._main_effects.effects(rows, self.group_members[variable])
        is_known = np.isfinite(rows[:, variable])
        return rows[is_known, variable], (residuals + own_effect)[is_known]

    def unseen_clusters(self, variable: int) -> Ints | None:
        """Those of the unseen rows that ``partial_residuals`` gives."""
        if self.unseen is None or self.unseen.clusters is None:
            return None
        return self.unseen.clusters[np.isfinite(self.unseen.cases.unfilled[:, variable])]

    @cached_property
    def _main_effects(self) -> MainEffects:
        return MainEffects(self.bases, self.rows, np.asarray(self.outputs))

    @cached_property
    def _residuals(self) -> list[tuple[Floats, Floats]]:
        samples = [(self.rows, np.asarray(self.outputs))]
        if self.unseen is not None:
            samples.append((self.unseen.cases.unfilled, self.unseen.outputs))
        return [(rows, self._main_effects.residuals(rows, outputs)) for rows, outputs in samples]

    def jumps_on(self, variable: int) -> Floats:
        """For ``splits.on(variable)``: the rise from left to right, times the share of rows."""
        return self._jumps[self.splits.variable == variable]

    @cached_property
    def _jumps(self) -> Floats:
        trees, jumps = self.forest.trees, []
        by_tree = np.split(self.splits.node, self.splits.tree.searchsorted(range(1, len(trees))))
        each_tree = node_means(trees, self.rows if len(self.rows) else None)
        for tree, nodes, means in zip(trees, by_tree, each_tree, strict=True):
            rises = means.values[tree.right[nodes]] - means.values[tree.left[nodes]]
            jumps.append(means.counts[nodes, None] / means.counts[0] * rises)
        return np.vstack(jumps)

    @cached_property
    def mean_total(self) -> Floats:
        """The sum of the trees' mean leaf values."""
        # A view of the root would keep all of its tree's means in memory.
        roots = [means.values[0].copy() for means in node_means(self.forest.trees, None)]
        return np.sum(roots, axis=0)

    def outputs_of_totals(self, totals: Floats) -> Floats:
        """From sums of leaf values to outputs, skipping any last steps that cannot be computed."""
        bare = replace(self.forest.aggregation, unread=(), unmodelled=None)
        return bare.finish(totals, len(self.forest))

    def output_to_show(self, changes: Floats) -> int:
        return int(np.abs(changes).argmax()) if self.shown_output is None else self.shown_output

    def class_of(self, output: int) -> Any:
        return None if self.forest.classes is None else self.forest.classes[output]
