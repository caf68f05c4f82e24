"""A model of main effects alone, against which cuts and interactions are judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.libraries import require_room
from pyrf_structure.forest import Feature

_ROWS_A_KNOT = 100
_FEWEST_KNOTS, _MOST_KNOTS = 3, 12
_MOST_LEVELS = 30
_RIDGE = 0.3
_TRACE = 1e-10


@dataclass(frozen=True, eq=False)
class Basis:
    """The shapes that one variable's effect can take: a broken line with steps, or any by level."""

    levels: Floats
    knots: Floats
    steps: Floats
    has_gaps: bool

    def __call__(self, values: Floats) -> Floats:
        columns = [values == level for level in self.levels]
        columns += [values > step for step in self.steps]
        for peak in np.eye(len(self.knots)):
            columns.append(np.nan_to_num(np.interp(values, self.knots, peak)))
        if self.has_gaps:
            columns.append(np.isnan(values))
        return np.column_stack([np.empty((len(values), 0)), *columns]).astype(np.float64)


def learn_basis(feature: Feature, values: Floats, steps: Sequence[float]) -> Basis:
    known, none = values[np.isfinite(values)], np.empty(0)
    distinct, counts = np.unique(known, return_counts=True)
    n_knots = int(np.clip(len(known) // _ROWS_A_KNOT, _FEWEST_KNOTS, _MOST_KNOTS))
    has_gaps = bool(np.isnan(values).any())
    if feature.levels or len(distinct) < 2:
        return Basis(
            distinct[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]], none, none, has_gaps
        )
    knots = distinct if len(distinct) <= n_knots else np.quantile(known, np.linspace(0, 1, n_knots))
    return Basis(none, np.unique(knots), np.array(steps, dtype=np.float64), has_gaps)


def design_of(bases: Mapping[int, Basis], rows: Floats) -> Floats:
    return np.hstack([basis(rows[:, variable]) for variable, basis in bases.items()])


def fit_linear(design: Floats, outputs: Floats) -> tuple[Floats, Floats]:
    """The intercepts and weights of least squares with a slight ridge."""
    center, mean = design.mean(axis=0), outputs.mean(axis=0)
    centered = design - center
    penalized = centered.T @ centered + _RIDGE * np.eye(design.shape[1])
    weights = np.linalg.solve(penalized, centered.T @ (outputs - mean))
    return mean - center @ weights, weights


def fit_and_predict(design: Floats, outputs: Floats, new: Floats, on_log_odds: bool) -> Floats:
    """The outputs for a ``new`` design, by least squares or by logistic regression."""
    if not on_log_odds:
        intercepts, weights = fit_linear(design, outputs)
        return intercepts + new @ weights
    require_room("sklearn")
    from sklearn.linear_model import LogisticRegression

    center = design.mean(axis=0)
    model = LogisticRegression(C=1 / _RIDGE, max_iter=1_000)
    model.fit(design - center, outputs.argmax(axis=1))
    proportions = np.zeros((len(new), outputs.shape[1]))
    proportions[:, model.classes_] = model.predict_proba(new - center)
    return proportions


class MainEffects:
    """An additive model of the training rows, and what it leaves of some rows' targets."""

    def __init__(self, bases: Mapping[int, Basis], rows: Floats, outputs: Floats) -> None:
        self._bases = bases
        self._intercepts, weights = fit_linear(design_of(bases, rows), outputs)
        widths = [basis(np.empty(0)).shape[1] for basis in bases.values()]
        self._weights = dict(zip(bases, np.split(weights, np.cumsum(widths)[:-1]), strict=True))

    def residuals(self, rows: Floats, outputs: Floats) -> Floats:
        return outputs - self._intercepts - self.effects(rows, list(self._bases))

    def effects(self, rows: Floats, variables: Sequence[int]) -> Floats:
        known = [variable for variable in variables if variable in self._bases]
        return np.sum([self._bases[k](rows[:, k]) @ self._weights[k] for k in known], axis=0)


def residuals_after(design: Floats, values: Floats, weights: Floats | None = None) -> Floats:
    """What is left of the values after least squares on the design and a constant."""
    design = np.column_stack([np.ones(len(design)), design])
    weighted = design if weights is None else design * weights[:, None]
    # Designs repeat themselves freely, and an SVD of one can fail to converge.
    products = weighted.T @ design
    ridge = _TRACE * np.diag(products) + np.finfo(float).tiny ** 0.5
    return values - design @ np.linalg.solve(products + np.diag(ridge), weighted.T @ values)


def score_of(direction: Floats, residuals: Floats) -> float:
    """A z-score for residuals that go with the direction, whatever each row's variance."""
    products = direction * residuals
    spread = np.sqrt(products @ products)
    return float(products.sum() / spread) if spread else 0.0
