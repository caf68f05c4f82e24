"""Put two forests on common terms: the columns of one table, and one order of classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.cautions import collecting, warn
from pyrf_structure.errors import InputError, quoted
from pyrf_structure.evidence.search.columns import names_in_table
from pyrf_structure.forest import Forest
from pyrf_structure.forest.checking import check_model
from pyrf_structure.forest.features import UNSEEN, match_labels
from pyrf_structure.forest.horizon import Horizon, at_horizon, choose_horizon, shared_horizon
from pyrf_structure.forest.predicting import encode, forest_outputs, why_takes_no_rows
from pyrf_structure.forest.preprocessing.restating import in_users_terms
from pyrf_structure.forest.preprocessing.standalone import find_obstacle, standalone
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.inputs.cases import Cases, encode_cases
from pyrf_structure.inputs.offsets import at_zero_offset, read_offset

MOST_TREES = 500

_FEWEST_TREES = 10
_LEAST_LEFT_OUT = 0.25  # a bootstrap leaves out 37% of the rows


@dataclass(frozen=True, eq=False)
class TreeOutputs:
    """Each tree's outputs and leaves: shapes (n_trees, n_rows, n_outputs) and (n_trees, n_rows)."""

    outputs: Floats
    leaves: Ints
    are_resampled: bool
    are_values: bool


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two forests, with the rows encoded for it. ``which`` is "old" or "new".

    ``shown`` picks the outputs: the value, the last of two classes, or all in the shared order.
    ``names`` are those of its variables in the user's terms, as the table spells them.
    """

    which: str
    forest: Forest
    cases: Cases
    shown: Ints
    names: list[str]

    @cached_property
    def outputs(self) -> Floats:
        outputs = forest_outputs(self.forest, self.cases.rows)
        return self.forest.output.within_range(outputs)[:, self.shown]

    @cached_property
    def sample(self) -> Forest:
        """A bounded number of its trees, in the user's terms."""
        forest = self.forest
        is_whole = forest.is_boosted or len(forest) <= MOST_TREES
        return in_users_terms(forest if is_whole else forest.subset(range(MOST_TREES)))

    @property
    def why_untestable(self) -> str | None:
        """The reason, if its trees are not independent draws that show what a seed does."""
        if self.forest.is_boosted:
            return f"the {self.which} model is boosted, so its trees are not independent"
        if self.forest.aggregation.calibration:
            return f"the {self.which} model is calibrated, and its single trees are not"
        if self.forest._is_refitted:
            return f"the {self.which} forest's trees were refitted together"
        if len(self.forest) < _FEWEST_TREES:
            return f"the {self.which} forest has fewer than {_FEWEST_TREES} trees"
        return None

    def by_tree(self, rows: Ints) -> TreeOutputs:
        aggregation, output = self.forest.aggregation, self.forest.output
        trees, restated = self.sample.trees, self.cases.restated[rows]
        outputs = np.array([one[:, self.shown] for one in output.of_each_tree(trees, restated)])
        are_values = self.forest.classes is None
        if aggregation.is_linear and are_values:
            outputs = aggregation.slope * outputs + np.asarray(aggregation.intercept or 0)
        leaves = np.array(list(find_leaves(trees, restated)))
        return TreeOutputs(outputs, leaves, _resamples_rows(self.forest), are_values)


def read_sides(
    first: Forest, second: Forest, X: Any, y: Any, offset: Any, horizon: Horizon
) -> tuple[Side, Side]:
    if first.task != second.task:
        raise InputError(f"The old forest does {first.task} and the new one {second.task}.")
    order = match_labels(first.classes or (), second.classes or ())
    if sorted(order) != list(range(len(second.classes or ()))):
        raise InputError(
            f"The classes differ: {_unshared_classes(first, second)}; "
            "if they are codes, give read_forest classes=."
        )
    own = np.arange(max(len(order), 1))
    shown = slice(1, None) if len(order) == 2 else slice(None)
    sides = (
        _read_side("old", first, X, y, offset, own[shown]),
        _read_side("new", second, X, y, offset, (order if len(order) else own)[shown]),
    )
    # Risk scores have each library's own scale, and grow with the number of events.
    if horizon is None:
        horizon = shared_horizon(first, second)
    if horizon is None and first._curves and second._curves:
        horizon = min(choose_horizon(one, None) or 0 for one in (first, second)) or None
    if horizon is None or horizon is False:
        return sides
    one, other = (
        replace(side, forest=at_horizon(side.forest, choose_horizon(side.forest, horizon)))
        for side in sides
    )
    return one, other


def _read_side(which: str, forest: Forest, X: Any, y: Any, offset: Any, shown: Ints) -> Side:
    try:
        if offset is not None:
            X, offset = read_offset(forest, X, offset, "offset")
        # Steps that the forest holds are run, since they tell None from NaN; others are folded in.
        has_steps = (forest.needs_transform or forest.origins) and forest.transform is None
        if forest._prediction_checks and (has_steps or offset is not None):
            with collecting():  # what is made of the forest below is no longer its model
                check_model(forest, X, y, None if why_takes_no_rows(forest) else encode(forest, X))
        if has_steps and not find_obstacle(forest):
            forest = standalone(forest)
        forest = forest if offset is None else at_zero_offset(forest)
        with collecting() as messages:
            cases = replace(encode_cases(forest, X, y), offset=offset)
    except InputError as error:
        raise InputError(f"For the {which} forest: {error}") from error
    # Two samples seldom share all their rare categories.
    unseen = [one for one in messages if UNSEEN in one]
    more = f" So have {len(unseen) - 1} more columns." if len(unseen) > 1 else ""
    others = [one for one in messages if one not in unseen]
    for message in (*others, *(first + more for first in unseen[:1])):
        warn(f"For the {which} forest: {message}")
    return Side(which, forest, cases, shown, names_in_table(forest, X))


def _unshared_classes(first: Forest, second: Forest) -> str:
    parts = []
    for which, own, other in (("old", first, second), ("new", second, first)):
        places = match_labels(own.classes or (), other.classes or ())
        if lone := [label for label, at in zip(own.classes or (), places, strict=True) if at < 0]:
            parts.append(f"only the {which} forest has {quoted(lone)}")
    return ", and ".join(parts)


def _resamples_rows(forest: Forest) -> bool:
    """Whether its trees saw bootstrap samples. If unknown, only R's forests are taken to."""
    if forest.in_bag is None:
        return forest.source in ("randomForest", "ranger")
    return bool((forest.in_bag[0] == 0).mean() >= _LEAST_LEFT_OUT)
