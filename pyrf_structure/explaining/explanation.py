"""Explain one prediction: how far to trust it, what moved it, and the most similar rows."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.frozen import WithTables
from pyrf_structure._support.text import as_html, as_text, table_as_text
from pyrf_structure.errors import InputError, check_choice, check_count
from pyrf_structure.explaining.contributions import METHODS, Contributions, find_contributions
from pyrf_structure.explaining.intervals import Judge
from pyrf_structure.explaining.proximity import shared_proximity
from pyrf_structure.explaining.rows import as_table, as_written, storable
from pyrf_structure.explaining.wording import describe_explanation
from pyrf_structure.forest import Feature, Forest
from pyrf_structure.forest.encoding.conventions import XGBOOST
from pyrf_structure.forest.features import class_position
from pyrf_structure.forest.horizon import Horizon, at_horizon, choose_horizon
from pyrf_structure.forest.output import ClassLabel
from pyrf_structure.forest.predicting import forest_outputs
from pyrf_structure.inputs.cases import Cases, require_cases
from pyrf_structure.inputs.readers import read_beside

_MOST_VARIABLES_OF_SIMILAR_ROWS = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(WithTables):
    """The result of ``explain``. It holds individual rows, also when it is saved.

    Attributes
    ----------
    prediction : label or float
        What the forest predicts; with a ``horizon``, the chance of surviving to it.
    probability : float or None
        For classes, that of the predicted one.
    agreement : float or None
        For classes, the share of trees that predict it. None for boosted or refitted trees.
    spread : (float, float) or None
        For values, the middle 80% of the trees' predictions. It is no prediction interval. None
        for boosted or refitted trees.
    base : float
        Where the explained output starts, before any split. ``base_is`` says what it is.
    scale : str
        That of ``base`` and the contributions, as in ``Contributions``.
    contributions : pandas.DataFrame
        Each ``variable``, the row's ``value`` and its ``contribution`` to the value or to
        ``of_class``, largest first. Where a link leads from the scale to the output, ``output``
        is the probability or value once this and all larger ones are added.
    similar : pandas.DataFrame
        The training rows that most often share its leaf: the ``row``'s label in ``X``, that
        ``proximity``, its ``target``, and then its values. Empty without ``X``.
    notes : tuple of str
        Remarks on the variables, the scale and the interval.
    method : {"shapley", "path"}
        That of the contributions.
    of_class : label or None
        The class that they speak of.
    horizon : float or None
        For survival, the time that they speak of.
    output, base_output : float or None
        The probability of that class, or the value: for this row, and at the base.
    uncalibrated : float or None
        For a calibrated model, the probability that the contributions lead to.
    base_is : str
        The mean that the base is, in words.
    interval : (float, float) or None
        For values, that of ``intervals``.
    classes : tuple or None
        For classes, the set of ``intervals``.
    level : float or None
        The share of new rows for which those hold the target.
    unfamiliar : bool or None
        Whether the row is unlike the training rows; None without those.
    unfamiliar_because : str or None
        In which variables.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> why = prs.explain(prs.fit_forest(X, y, engine="sklearn"), X.iloc[0], X, y)
    >>> why.prediction, why.agreement
    ('setosa', 1.0)
    """

    prediction: Any
    probability: float | None
    agreement: float | None
    spread: tuple[float, float] | None
    base: float
    scale: str
    contributions: pd.DataFrame
    similar: pd.DataFrame
    notes: tuple[str, ...] = ()
    method: str = "path"
    of_class: ClassLabel | None = None
    horizon: float | None = None
    output: float | None = None
    base_output: float | None = None
    uncalibrated: float | None = None
    base_is: str = "the mean over the trees' training rows"
    interval: tuple[float, float] | None = None
    classes: tuple[ClassLabel, ...] | None = None
    level: float | None = None
    unfamiliar: bool | None = None
    unfamiliar_because: str | None = None

    def __repr__(self) -> str:
        parts = [as_text(describe_explanation(self))]
        if len(self.similar):
            parts += ["The most similar training rows:", table_as_text(self._similar())]
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        return as_html(describe_explanation(self), self._similar())

    def _similar(self) -> pd.DataFrame:
        n_hidden = max(len(self.contributions) - _MOST_VARIABLES_OF_SIMILAR_ROWS, 0)
        return self.similar.iloc[:, : self.similar.shape[1] - n_hidden]


def explain(
    forest: Any,
    row: Any,
    X: Any = None,
    y: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    *,
    method: str = "shapley",
    of_class: Any = None,
    horizon: Horizon = None,
    level: float = 0.9,
    groups: Any = None,
    groups_test: Any = None,
    time: str | bool | None = None,
    n_similar: int = 5,
) -> Explanation:
    """Explain one prediction: how far to trust it, what moved it, and which rows are like it.

    Parameters
    ----------
    forest : Forest, object or path
        Anything that ``read_forest`` takes.
    row : Series, mapping, array, DataFrame of one row, or int
        The row, or its position in ``X``.
    X, y : array-like, optional
        The training rows and their targets. R's forests keep no counts, and so need ``X``.
    X_test, y_test : array-like, optional
        Rows that the forest has not seen. A model without out-of-bag rows needs them for the
        interval.
    method : {"shapley", "path"}, default "shapley"
        As in ``contributions``.
    of_class : label, optional
        The class whose probability is explained. By default it is the last of two, whichever is
        predicted; of more, the predicted one.
    horizon : float or False, optional
        For a survival forest, the chance of surviving to this time is explained, as in
        ``consensus``.
    level : float, default 0.9
        That of the interval or set, as in ``intervals``.
    groups, groups_test, time : optional
        The rows' subjects, or their order in time, as in ``intervals``.
    n_similar : int, default 5
        How many similar rows to list.

    Returns
    -------
    Explanation
        Print it, or draw it with ``plot.explanation``.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> why = prs.explain(prs.fit_forest(X, y, engine="sklearn"), 120, X, y)
    >>> why.similar["target"].unique().tolist()
    ['virginica']
    """
    check_count("n_similar", n_similar, minimum=0)
    check_choice("method", method, METHODS)
    judge = Judge(read_beside(forest, X), X, y, X_test, y_test, level, (groups, groups_test, time))
    table, training = as_table(row, X), judge.training
    if len(np.shape(table)) == 2 and np.shape(table)[0] != 1:
        raise InputError(
            f"row holds {np.shape(table)[0]:,} rows; give one, or use contributions for many."
        )
    forest, case, parts = prepare(judge, table, method, horizon, n_threads=1)
    outputs = forest_outputs(forest, case.rows)
    decision = forest.output.decisions(outputs)
    position = explained_outputs(forest, decision, of_class)
    (base,), (amounts,) = for_outputs(parts, position)
    order = np.argsort(-np.abs(amounts), kind="stable")
    values = as_written(parts.features, case).iloc[0].to_numpy(object)
    columns = {"variable": parts.variables, "value": values, "contribution": amounts}
    moves = pd.DataFrame(columns).iloc[order].reset_index(drop=True)
    running = _running_outputs(forest, parts, order, position[0])
    # Under a softmax the other classes' margins move it too, so a step may go against its sign.
    if parts.scale not in ("values", "class proportions", "margins"):
        moves["output"] = running[1:]
    similar = pd.DataFrame()
    if training is not None:
        if isinstance(row, Integral):  # it is not among the rows that are like it
            is_other = training.positions != int(row) % training.n_given
            training = training.take(np.flatnonzero(is_other))
        if len(training):
            similar = _similar_rows(case, training, n_similar, parts.features, order)
    agreement, spread = _agreement(forest, case.rows, decision[0])
    trust, on_trust = _trust(judge, case, is_training_row=isinstance(row, Integral))
    return Explanation(
        prediction=forest.output.predictions(decision).tolist()[0],
        probability=None if forest.classes is None else float(outputs[0, decision[0]]),
        agreement=agreement,
        spread=spread,
        base=float(base),
        scale=parts.scale,
        contributions=moves,
        similar=similar,
        notes=(*parts.notes, *on_trust),
        method=method,
        of_class=None if forest.classes is None else forest.classes[position[0]],
        horizon=forest.aggregation.horizon,
        output=float(outputs[0, position[0]]),
        base_output=float(running[0]),
        uncalibrated=float(running[-1]) if forest.aggregation.calibration else None,
        base_is=_meaning_of_base(forest),
        **trust,
    )


def prepare(
    judge: Judge, X_new: Any, method: str, horizon: Horizon, n_threads: int
) -> tuple[Forest, Cases, Contributions]:
    """The forest whose output is explained, the new rows, and their contributions."""
    forest, training = judge.forest, judge.training
    if training is None and any(tree.node_counts is None for tree in forest.trees):
        raise InputError("This model keeps no counts of its training rows; give those rows as X.")
    new = require_cases(forest, X_new)
    outcomes = (cases.survival for cases in (training, judge.test) if cases)
    forest = at_horizon(forest, choose_horizon(forest, horizon, *outcomes))
    background = (training or new).rows
    return forest, new, find_contributions(forest, new, background, method, n_threads=n_threads)


def explained_outputs(forest: Forest, decisions: Any, of_class: Any) -> Ints:
    """For each row, the position of the class to speak of; 0 for a value."""
    if of_class is None and len(forest.classes or ()) > 2:
        return decisions
    return np.full(len(decisions), class_position(forest.classes, of_class))


def for_outputs(parts: Contributions, positions: Ints) -> tuple[Floats, Floats]:
    """Each row's base and contributions, for its own class."""
    if parts.values.ndim == 3:
        return parts.base[positions], parts.values[np.arange(len(positions)), :, positions]
    signs = np.where(
        (positions == 0) & (parts.classes is not None), -1.0, 1.0
    )  # one margin for two
    return signs * parts.base, signs[:, None] * parts.values


def _running_outputs(forest: Forest, parts: Contributions, order: Ints, position: int) -> Floats:
    """At the base, and after each contribution in turn; before any calibration."""
    steps = np.vstack([parts.base, np.atleast_3d(parts.values)[0, order]])
    link = replace(forest.aggregation, kind="sum", slope=1.0, intercept=None, calibration=())
    return link.finish(steps.cumsum(axis=0), 1)[:, position]


def _meaning_of_base(forest: Forest) -> str:
    if any(tree.node_counts is None for tree in forest.trees):
        return "the mean over the rows of X"
    if forest.source == XGBOOST and forest.aggregation.link != "identity":
        return "XGBoost's own base: a mean in which each tree weights its training rows by cover"
    is_weighted = (np.asarray(forest.trees[0].node_counts) % 1).any()
    return "the trees' mean over the rows that they were grown on" + ", as weighted" * int(
        is_weighted
    )


def _trust(judge: Judge, case: Cases, is_training_row: bool) -> tuple[dict[str, Any], list[str]]:
    """The fields on the interval and on familiarity, and notes."""
    fields = judge.familiarity(case).to_dict("index")[0]
    if isinstance(ranges := judge.ranges(case), str):
        return fields, [] if judge.forest.aggregation.is_risk else [
            f"There is no interval, since {ranges}."
        ]
    own = ranges.iloc[0]
    if "classes" in own:
        fields["classes"] = tuple(
            one for one in judge.forest.classes or () if one in own["classes"]
        )
    else:
        fields["interval"] = float(own["low"]), float(own["high"])
    seen = "The forest was grown on this row, so it is surer of it than it would be of a new one."
    return fields | {"level": judge.level}, [*judge.notes(), *[seen] * is_training_row]


def _agreement(
    forest: Forest, rows: Floats, decision: Any
) -> tuple[float | None, tuple[float, float] | None]:
    if forest.is_boosted or forest._is_refitted:
        return None, None
    by_tree = np.concatenate(list(forest.output.of_each_tree(forest.trees, rows)))
    if forest.classes is not None:
        return float(np.mean(by_tree.argmax(axis=1) == decision)), None
    low, high = np.quantile(by_tree, [0.1, 0.9]).tolist()
    return None, (low, high)


def _similar_rows(
    case: Cases, training: Cases, n_similar: int, features: tuple[Feature, ...], order: Ints
) -> pd.DataFrame:
    forest, X = training.table.forest, training.table.X
    proximities = shared_proximity(forest, case.rows, training.rows).toarray()[0]
    n_similar = min(n_similar, int(np.count_nonzero(proximities)))
    nearest = np.argsort(-proximities, kind="stable")[:n_similar]
    chosen = training.take(nearest)
    labels = X.index[chosen.positions] if isinstance(X, pd.DataFrame) else chosen.positions
    stored = list(map(storable, labels.tolist()))
    table = pd.DataFrame({"row": stored, "proximity": proximities[nearest]})
    if chosen.target is not None:
        targets = forest.output.predictions(chosen.target).tolist()
        is_unknown = (chosen.target < 0) & (forest.classes is not None)
        table["target"] = pd.Series(targets).mask(is_unknown)
    values = as_written(features, chosen).iloc[:, order].infer_objects()
    values = values.rename(columns=lambda name: f"{name} (variable)" if name in table else name)
    return pd.concat([table, values], axis=1)
