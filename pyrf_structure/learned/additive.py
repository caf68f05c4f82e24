"""Additive models of the main effects, against which cuts and interactions are tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure.evidence.regression import class_probabilities, fit_wide_logistic
from pyrf_structure.forest import Feature

RIDGE = 0.3
ROWS_A_COLUMN = 3  # the fewest rows that a regression needs for each of its columns

_ROWS_A_KNOT = 100
_FEWEST_KNOTS, _MOST_KNOTS = 3, 12
_MOST_LEVELS = 30
_TINY_RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class Basis:
    """Basis functions for one variable: a linear spline and steps, or an indicator per level."""

    levels: Floats
    knots: Floats
    steps: Floats
    has_missing: bool

    def __call__(self, values: Floats) -> Floats:
        values = np.ascontiguousarray(values)
        columns = [values == self.levels[:, None], values > self.steps[:, None]]
        if len(self.knots):
            numbers = np.arange(len(self.knots))
            places = np.nan_to_num(np.interp(values, self.knots, numbers), nan=-1)
            columns.append((1 - np.abs(places - numbers[:, None])).clip(min=0))
        if self.has_missing:
            columns.append(np.isnan(values))
        return np.vstack(columns, dtype=np.float64).T


def learn_basis(feature: Feature, values: Floats, steps: Sequence[float]) -> Basis:
    known, none = values[np.isfinite(values)], np.empty(0)
    distinct, counts = np.unique(known, return_counts=True)
    n_knots = int(np.clip(len(known) // _ROWS_A_KNOT, _FEWEST_KNOTS, _MOST_KNOTS))
    has_missing = bool(np.isnan(values).any())
    if feature.levels or len(distinct) < 2:
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return Basis(distinct[commonest], none, none, has_missing)
    knots = distinct if len(distinct) <= n_knots else np.quantile(known, np.linspace(0, 1, n_knots))
    return Basis(none, np.unique(knots), np.array(steps, dtype=np.float64), has_missing)


def design_of(bases: Mapping[int, Basis], rows: Floats) -> Floats:
    return np.hstack([basis(rows[:, variable]) for variable, basis in bases.items()])


class MainEffects:
    """An additive model of the training rows, with one basis for each variable."""

    def __init__(self, bases: Mapping[int, Basis], rows: Floats, outputs: Floats) -> None:
        self._bases = bases
        design = design_of(bases, rows)
        center, mean = design.mean(axis=0), outputs.mean(axis=0)
        centered = design - center
        weights = _solve_ridge(centered.T @ centered, centered.T @ (outputs - mean))
        self._intercepts = mean - center @ weights
        widths = [basis(np.empty(0)).shape[1] for basis in bases.values()]
        self._weights = dict(zip(bases, np.split(weights, np.cumsum(widths)[:-1]), strict=True))

    def residuals(self, rows: Floats, outputs: Floats) -> Floats:
        return outputs - self._intercepts - self.effects(rows, list(self._bases))

    def effects(self, rows: Floats, variables: Sequence[int]) -> Floats:
        known = [variable for variable in variables if variable in self._bases]
        return sum((self._bases[k](rows[:, k]) @ self._weights[k] for k in known), np.zeros(1))


def _solve_ridge(gram: Floats, xty: Floats) -> Any:
    return np.linalg.solve(gram + RIDGE * np.eye(len(gram)), xty)


class GrowingModel:
    """A ridge regression to which columns can be added.

    It is fitted to the first ``len(outputs)`` rows of the design, and predicts for all of them.
    ``span`` is an orthonormal basis of the design on the fitted rows. If they are too few for its
    width, it holds only the leading principal components.
    """

    def __init__(self, design: Floats, outputs: Floats) -> None:
        self._outputs, self._learning = outputs, slice(len(outputs))
        self._design = np.asfortranarray(design - design[self._learning].mean(axis=0))
        self._design32 = self._design.astype(np.float32)
        learning = self._design[self._learning]
        self._gram = learning.T @ learning
        sizes, directions = np.linalg.eigh(self._gram)
        kept = np.flatnonzero(sizes > 1e-9 * sizes[-1])[-max(len(outputs) // ROWS_A_COLUMN, 1) :]
        constant = np.full(len(outputs), len(outputs) ** -0.5)
        span = learning @ (directions[:, kept] / np.sqrt(sizes[kept]))
        self.span: Any = np.column_stack([constant, span]).astype(np.float32)
        self._log_odds_weights: Floats | None = None

    def add(self, columns: Floats) -> None:
        columns = columns - columns[self._learning].mean(axis=0)
        self._design = np.vstack([self._design.T, columns.T]).T
        self._design32 = np.vstack([self._design32.T, columns.T.astype(np.float32)]).T
        new = columns[self._learning].T @ self._design[self._learning]
        self._gram = np.block([[self._gram, new[:, : len(self._gram)].T], [new]])
        columns32 = columns[self._learning].astype(np.float32)
        beyond_span = columns32 - self.span @ (self.span.T @ columns32)
        directions, sizes, _ = np.linalg.svd(beyond_span, full_matrices=False)
        self.span = np.hstack([self.span, directions[:, sizes > 1e-3 * np.linalg.norm(columns32)]])

    def by_least_squares(self) -> Floats:
        mean = self._outputs.mean(axis=0)
        xty = self._design[self._learning].T @ (self._outputs - mean)
        return mean + self._design @ _solve_ridge(self._gram, xty)

    def by_log_odds(self) -> Floats:
        """Class proportions from a logistic regression, started from the last one's weights."""
        seen = np.flatnonzero(self._outputs.any(axis=0))
        events = self._outputs[:, seen[1:] if len(seen) == 2 else seen].astype(np.float32)
        design, earlier = self._design32[self._learning], self._log_odds_weights
        weights = fit_wide_logistic(design, events, RIDGE, self._gram, earlier)
        self._log_odds_weights = weights
        scores = self._design32 @ weights[1:] + weights[0]
        proportions = np.zeros((len(self._design), self._outputs.shape[1]))
        proportions[:, seen] = class_probabilities(scores.astype(np.float64))[0]
        return proportions


def residuals_after(design: Floats, values: Floats, weights: Floats | None = None) -> Floats:
    """The residuals of the values after (weighted) least squares on the design and a constant."""
    roots = np.ones(len(design)) if weights is None else np.sqrt(weights)
    weighted = np.empty((1 + design.shape[1], len(design)))
    weighted[0] = roots
    np.multiply(design.T, roots, out=weighted[1:])
    # These designs are often collinear, and an SVD of one can fail to converge.
    gram = weighted @ weighted.T
    ridge = _TINY_RIDGE * np.diag(gram) + np.finfo(float).tiny ** 0.5
    solution = np.linalg.solve(gram + np.diag(ridge), weighted @ (values.T * roots).T)
    return values - solution[0] - design @ solution[1:]
