"""Pairs of variables that predict unseen rows beyond the sum of their separate effects."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.progress import progress
from pyrf_structure.insight.additive import design_of, fit_and_predict, residuals_after, score_of
from pyrf_structure.insight.evidence import holm
from pyrf_structure.insight.material import Material, Sample
from pyrf_structure.insight.pair_terms import Factors, PairTerm, fit_pair

LEVEL = 0.01
LEAST_STRENGTH = 0.002
LEAST_STRENGTH_FOR_CLASSES = 0.005  # since the log-odds are only roughly the right scale

_MOST_CANDIDATES = 100
_MOST_FITTED_AGAIN = 25
_MOST_TESTED = 10
_ROWS_A_COLUMN = 3
_COLUMNS = {"first": object, "second": object, "strength": float, "p_value": float}

Pair = tuple[int, int]


def find_interactions(material: Material, samples: tuple[Sample, Sample] | None) -> pd.DataFrame:
    """Shapes are learned on one set of rows and measured on another."""
    shares = _shares_of_trees(material)
    records = _test_pairs(material, list(shares), *samples) if samples and shares else []
    names = material.forest.feature_names
    table = pd.DataFrame(
        [(names[a], names[b], strength, p_value) for (a, b), strength, p_value in records],
        columns=list(_COLUMNS),
    ).astype(_COLUMNS)
    least = LEAST_STRENGTH if material.forest.classes is None else LEAST_STRENGTH_FOR_CLASSES
    is_confirmed = (holm(table["p_value"].to_numpy()) < LEVEL) & (table["strength"] >= least)
    table["confirmed"] = pd.array(is_confirmed, "boolean")
    if material.evidence is None:
        table["p_value"] = np.nan
        table["confirmed"] = pd.array([pd.NA] * len(table), "boolean")
    table["share_of_trees"] = np.array([shares[pair] for pair, _, _ in records], dtype=float)
    return table.sort_values(["confirmed", "strength"], ascending=False, ignore_index=True)


def _shares_of_trees(material: Material) -> dict[Pair, float]:
    """The candidates: pairs that meet in the trees' labels, by the gain of the lower split."""
    splits, studied = material.splits, list(material.studied)
    rank = np.full(len(material.forest.features) + 1, -1)
    rank[studied] = range(len(studied))
    lower, upper = (
        np.tile(rank[splits.variable], 2),
        rank[np.append(splits.parent, splits.grandparent)],
    )
    meetings = pd.DataFrame(
        {
            "first": np.minimum(lower, upper),
            "second": np.maximum(lower, upper),
            "tree": np.tile(splits.tree, 2),
            "gain": np.tile(splits.gain, 2),
        }
    ).query("0 <= first < second")
    pairs = meetings.groupby(["first", "second"]).agg(gain=("gain", "sum"), n=("tree", "nunique"))
    counts = pairs.nlargest(_MOST_CANDIDATES, "gain")["n"]
    return {(studied[a], studied[b]): n / len(material.forest) for (a, b), n in counts.items()}


def _test_pairs(
    material: Material, pairs: list[Pair], learning: Sample, checking: Sample
) -> list[tuple[Pair, float, float]]:
    """Each tested pair's strength and p-value.

    Classes that are additive in their log-odds are not so in their probabilities, nor the reverse.
    A pair must pass on both scales.
    """
    scales = [False] if material.forest.classes is None else [False, True]
    rows = np.vstack([learning.rows, checking.rows])
    learns, checks = slice(len(learning.rows)), slice(len(learning.rows), None)
    design = design_of(material.bases, rows)
    factors = {
        k: Factors(basis, learning.rows[:, k], learning.outputs[:, -1])(rows[:, k])
        for k, basis in material.bases.items()
    }
    variance = checking.outputs.var(axis=0).sum()
    found = np.empty((len(rows), 0))
    waiting = list(pairs)
    records: list[tuple[Pair, float, float]] = []
    terms: dict[Pair, PairTerm] = {}
    while waiting and len(records) < _MOST_TESTED:
        if not terms:
            # Pairs that are found join the model, or others would pass for resembling them.
            model = np.hstack([design, found])
            expected = [fit_and_predict(model[learns], learning.outputs, model, s) for s in scales]
            residuals = learning.outputs - expected[-1][learns]
            fitted = _span_of(model[learns])
            for a, b in progress(waiting, "Looking for interactions"):
                terms[a, b] = fit_pair(factors[a][learns], factors[b][learns], residuals, fitted)
        a, b = max(terms, key=lambda pair: _promise(terms[pair]))
        term = terms.pop((a, b))
        waiting.remove((a, b))
        surface = term(factors[a], factors[b])
        main_effects = design[checks]
        if len(main_effects) < _ROWS_A_COLUMN * design.shape[1]:
            main_effects = design_of({k: material.bases[k] for k in (a, b)}, checking.rows)
        known = np.hstack([main_effects, factors[a][checks], factors[b][checks], found[checks]])
        measures = [
            _measure(surface[checks], known, checking.outputs, outputs[checks], on_log_odds)
            for outputs, on_log_odds in zip(expected, scales, strict=True)
        ]
        explained, score = np.min(measures, axis=0)
        records.append(((a, b), explained / variance, ndtr(-score)))
        if term.is_convincing:
            products = term.products(factors[a], factors[b])
            found = np.hstack([found, products / products[learns].std(axis=0).clip(min=1e-9)])
            waiting = sorted(terms, key=lambda pair: -terms[pair].merit)[:_MOST_FITTED_AGAIN]
            terms = {}
    return records


def _span_of(design: Floats) -> Floats:
    """Orthonormal columns. Of a design too wide for its rows, only those that vary most."""
    centered = design - design.mean(axis=0)
    sizes, directions = np.linalg.eigh(centered.T @ centered)
    kept = np.flatnonzero(sizes > 1e-9 * sizes[-1])[-max(len(design) // _ROWS_A_COLUMN, 1) :]
    constant = np.full(len(design), len(design) ** -0.5)
    return np.column_stack([constant, centered @ directions[:, kept] / np.sqrt(sizes[kept])])


def _promise(term: PairTerm) -> tuple[bool, float]:
    return term.is_convincing, term.gain if term.is_convincing else term.merit


def _measure(
    surface: Floats, known: Floats, outputs: Floats, expected: Floats, on_log_odds: bool
) -> tuple[float, float]:
    """The variance that the surface explains beyond the ``known`` columns, and its z-score."""
    directions, errors, weighted = [], [], []
    for output in range(outputs.shape[1]):
        mean = expected[:, output]
        weights = mean * (1 - mean) if on_log_odds else np.ones(len(mean))
        # The additive fit itself is known too, since its ridge makes it a little too timid.
        fit = np.log(mean.clip(min=1e-9) / (1 - mean).clip(min=1e-9)) if on_log_odds else mean
        design = np.column_stack([known, (fit - fit.mean()) / (fit.std() or 1)])
        direction = residuals_after(design, surface[:, output], weights)
        error = outputs[:, output] - mean
        directions.append(direction)
        errors.append(error if on_log_odds else residuals_after(design, error))
        weighted.append(direction * weights)
    direction, error, on_outputs = (np.transpose(parts) for parts in (directions, errors, weighted))
    if (direction**2).sum() <= 1e-9 * (surface**2).sum():
        return 0.0, 0.0
    products = (direction * error).sum(axis=1)
    slope = max(products.sum(), 0) / ((direction * on_outputs).sum() or np.inf)
    explained = slope**2 * (on_outputs**2).sum() / len(outputs)
    return explained, score_of(products, np.ones(len(products)))
