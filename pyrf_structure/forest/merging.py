"""Joining forests, so that the trees of one can be compared with the trees of another."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from pyrf_structure._support.arrays import Ints
from pyrf_structure._support.cautions import warning_note
from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest.encoding.codes import MaybeCodes
from pyrf_structure.forest.encoding.terms import Term
from pyrf_structure.forest.features import TREAT_AS_MISSING, Feature, match_labels
from pyrf_structure.forest.fit_record import NO_FIT_RECORD
from pyrf_structure.forest.forest import Forest
from pyrf_structure.forest.output import Aggregation
from pyrf_structure.forest.preprocessing.standalone import find_obstacle, standalone
from pyrf_structure.forest.traversal import goes_left
from pyrf_structure.forest.tree import Tree, change_splits, float64_thresholds, renumbered


def merge(parts: list[Forest]) -> Forest:
    """As ``merge_forests`` describes."""
    have_own_steps = any(
        part.transform != parts[0].transform
        or (part.origins != parts[0].origins and not part.needs_transform)
        for part in parts
    )
    if have_own_steps and not any(map(find_obstacle, parts)):
        parts = list(map(standalone, parts))
    for part in parts:
        _check_compatible(parts[0], part)
    first = parts[0]
    if len(parts) == 1:
        return first
    by_name = [dict(zip(part.feature_names, part.features, strict=True)) for part in parts]
    features = [_merge_feature([named[name] for named in by_name]) for name in first.feature_names]
    same_precision = len({part.precision for part in parts}) == 1
    trees = [
        tree for part in parts for tree in _translate(part, first, features, not same_precision)
    ]
    aggregation, warnings = _merge_aggregations(parts)
    sizes = ", ".join(str(len(part)) for part in parts)
    return replace(
        first,
        trees=tuple(trees),
        features=tuple(features),
        aggregation=aggregation,
        terms=_merge_terms(parts),
        maybe_codes=_merge_maybe_codes(parts),
        origins=first.origins if all(part.origins for part in parts) else (),
        precision=first.precision if same_precision else "float64",
        has_feature_names=all(part.has_feature_names for part in parts),
        source=" + ".join(dict.fromkeys(part.source for part in parts)),
        # Summed trees from several models are no model, just as a subset of them is none.
        tree_ids=tuple(range(len(trees))) if first.is_boosted else None,
        notes=(f"Merged from forests of {sizes} trees.", *warnings),
        options={},
        **NO_FIT_RECORD,
    )


def _check_compatible(first: Forest, other: Forest) -> None:
    is_named = first.has_feature_names and other.has_feature_names
    is_reordered = first.feature_names != other.feature_names
    if not is_named and is_reordered and set(first.feature_names) == set(other.feature_names):
        raise InputError(
            "The forests have their variables in different orders, and one was fitted on unnamed "
            "columns; name them with read_forest's feature_names=."
        )
    if odd := sorted(set(first.feature_names) ^ set(other.feature_names)):
        problem = f"variables ({quoted(odd)})"
    elif first.task != other.task or first.is_boosted != other.is_boosted:
        problem = "task, or in whether they are boosted"
    elif sorted(_class_order(other, first)) != list(range(len(first.classes or ()))):
        problem = f"classes ({quoted(first.classes or ())} against {quoted(other.classes or ())})"
    elif first.aggregation.horizon != other.aggregation.horizon:
        problem = "the time at which they give the chance of surviving"
    elif len({(one.aggregation.link, one.aggregation.target_steps) for one in (first, other)}) > 1:
        problem = "the scale of their leaf values"
    elif (first.needs_transform, first.transform) != (other.needs_transform, other.transform):
        problem = "preprocessing steps"
    else:
        return
    raise InputError(f"The forests differ in {problem}; fit them on the same columns and target.")


def _merge_aggregations(parts: Sequence[Forest]) -> tuple[Aggregation, tuple[str, ...]]:
    """What the forests share, and a note on what had to go."""
    first, every = parts[0], [part.aggregation for part in parts]
    if first.is_boosted:
        return replace(first.aggregation, calibration=()), ()
    kind = first.aggregation.kind if len({one.kind for one in every}) == 1 else "mean"
    unread = [step for one in every for step in one.unread]
    if first.classes is None and len({one.bounds for one in every}) > 1:
        unread.append("prediction bounds that differ among the merged forests")
    if any(one.calibration for one in every):
        unread.append("the calibration of each merged forest")
    # A threshold is on a forest's own first class.
    firsts = [_class_order(part, first)[:1].any() for part in parts]
    if len({one.threshold for one in every}) > 1 or (first.aggregation.threshold and any(firsts)):
        unread.append("class thresholds that differ among the merged forests")
    unread_steps = tuple(dict.fromkeys(unread))
    merged = replace(first.aggregation, kind=kind, unread=unread_steps, calibration=())
    corrections = {(one.intercept, one.slope) for one in every}
    cutoffs = {
        one.cutoff and tuple(np.take(one.cutoff, _class_order(first, part)))
        for one, part in zip(every, parts, strict=True)
    }
    if len(corrections) == len(cutoffs) == 1:
        return merged, ()
    note = warning_note(
        "The forests' cutoffs or bias corrections differ, so the merged one has none."
    )
    return replace(merged, intercept=None, slope=1.0, cutoff=None, threshold=None), (note,)


def _class_order(first: Forest, other: Forest) -> Ints:
    """Where the other forest has each of the first's classes, or -1."""
    return match_labels(first.classes or (), other.classes or ())


def _merge_terms(parts: Sequence[Forest]) -> dict[str, Term]:
    terms: dict[str, Term] = {}
    for part in parts:
        for name, term in part.terms.items():
            if terms.setdefault(name, term) != term:
                raise InputError(
                    f"The forests compute {name!r} in different ways; fit them on the same formula "
                    "and categories."
                )
    return terms


def _merge_maybe_codes(parts: Sequence[Forest]) -> MaybeCodes:
    names = parts[0].feature_names
    ranges: dict[int, list[float]] = {}
    for part in parts:
        for index, *thresholds in part.maybe_codes:
            ranges.setdefault(names.index(part.features[index].name), []).extend(thresholds)
    return tuple((index, min(found), max(found)) for index, found in ranges.items())


def _merge_feature(versions: Sequence[Feature]) -> Feature:
    first = versions[0]
    if len(set(versions)) == 1:
        return first
    how_read = attrgetter(
        "is_date", "zero_is_missing", "missing_marker", "missing_range", "unplaced_levels"
    )
    if len({(one.levels is None, how_read(one)) for one in versions}) > 1:
        raise InputError(
            f"The forests read {first.name!r} as different kinds of column; "
            "fit them on the same column types."
        )
    levels = tuple(dict.fromkeys(level for one in versions for level in one.levels or ()))
    refuses_unseen = any(one.unseen_code is None for one in versions)
    return replace(
        first,
        levels=None if first.levels is None else levels,
        fill=None,
        is_identifier=any(one.is_identifier for one in versions) or first.is_identifier,
        position=first.position if len({one.position for one in versions}) == 1 else None,
        allows_missing=all(one.allows_missing or one.fill is not None for one in versions),
        unseen_code=None if refuses_unseen else len(levels),
    )


def _translate(
    part: Forest, first: Forest, features: Sequence[Feature], to_float64: bool
) -> Iterable[Tree]:
    """Rewrite a forest's trees for the merged variables and classes."""
    position = {feature.name: index for index, feature in enumerate(features)}
    numbers = np.array([*(position[name] for name in part.feature_names), -1])
    changed = {
        index: (feature, features[numbers[index]])
        for index, feature in enumerate(part.features)
        if feature != features[numbers[index]]
    }
    n_outputs = part.output.n_leaf_values
    classes = _class_order(first, part)
    for tree in part.trees:
        if to_float64 and part.precision == "float32":
            tree = tree.replace(threshold=float64_thresholds(tree.threshold))
        if changed:
            tree = change_splits(tree, partial(_recode, changed=changed))
        value = tree.value[:, classes] if len(classes) == n_outputs else tree.value
        yield renumbered(tree, numbers).replace(value=value)


def _recode(tree: Tree, changed: dict[int, tuple[Feature, Feature]]) -> Tree:
    """Move a forest's own fill values and category codes into the splits themselves."""
    missing_left, category_row = tree.missing_left.copy(), tree.category_row.copy()
    widest = max(len(merged.levels or ()) + 1 for _, merged in changed.values())
    width = max(widest, tree.left_categories.shape[1])
    sets = [tree.left_categories]
    for index, (feature, merged) in changed.items():
        nodes = np.flatnonzero(tree.feature == index)
        fill = np.nan if feature.fill is None else feature.fill
        missing_left[nodes] = goes_left(tree, nodes, np.full(len(nodes), fill))
        if feature.levels is not None:
            is_missing = feature.unseen_code in (None, TREAT_AS_MISSING)
            unseen = fill if is_missing else feature.unseen_code
            known = np.append(match_labels(merged.levels or (), feature.levels), -1)
            codes = np.where(known < 0, np.float64(unseen), known)
            left = goes_left(tree, np.repeat(nodes, len(codes)), np.tile(codes, len(nodes)))
            category_row[nodes] = sum(map(len, sets)) + np.arange(len(nodes))
            sets.append(left.reshape(len(nodes), len(codes)))
    padded = [rows[:, np.minimum(np.arange(width), rows.shape[1] - 1)] for rows in sets]
    return tree.replace(
        missing_left=missing_left, category_row=category_row, left_categories=np.vstack(padded)
    )
