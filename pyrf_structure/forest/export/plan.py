"""What every export needs to know: the trees on the user's columns, and what to give back."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import cycle
from math import isfinite, ulp
from typing import TYPE_CHECKING

import numpy as np

from pyrf_structure.errors import InputError, check_choice
from pyrf_structure.forest.calibration import CalibratedFold
from pyrf_structure.forest.encoding.terms import Term
from pyrf_structure.forest.features import (
    Feature,
    class_position,
    label_of,
    match_labels,
)
from pyrf_structure.forest.output import name_of_survival_output
from pyrf_structure.forest.preprocessing.standalone import standalone
from pyrf_structure.forest.tree import Tree

if TYPE_CHECKING:
    from pyrf_structure.forest.forest import Forest


@dataclass(frozen=True, eq=False)
class ExportPlan:
    """``column`` is the output that is wanted; None for the predicted class."""

    forest: Forest
    column: int | None

    @cached_property
    def used(self) -> list[int]:
        """The variables that some tree splits on."""
        variables = np.unique(np.concatenate([tree.feature for tree in self.forest.trees]))
        return variables[variables >= 0].tolist()

    def term_of(self, feature: Feature) -> Term:
        """R's formulas put a column's name in backticks if it has a space or the like."""
        column = re.sub(r"^`([^`]+)`$", r"\1", feature.name)
        return self.forest.terms.get(feature.name, ("column", column))

    @property
    def divisor(self) -> int:
        return 1 if self.forest.is_boosted else len(self.forest)

    @property
    def intercepts(self) -> tuple[float, ...]:
        """One for each column of the ``trees``. Calibrated folds add their own later."""
        aggregation = self.forest.aggregation
        own = None if aggregation.calibration else aggregation.intercept
        return own or (0.0,) * self.trees[0].value.shape[1]

    @property
    def trees(self) -> tuple[Tree, ...]:
        return self.forest._summands

    def folds(self) -> Iterator[tuple[CalibratedFold, list[int], tuple[float, ...]]]:
        """Each calibrated fold, with its columns of the trees' totals and its intercepts."""
        width = self.forest.output.n_leaf_values
        blocks = np.arange(len(self.intercepts)).reshape(-1, width).tolist()
        for fold, columns in zip(self.forest.aggregation.calibration, cycle(blocks)):
            yield fold, columns, fold.intercept or (0.0,) * width

    @cached_property
    def may_overshoot(self) -> bool:
        """Refitted leaves can give shares below 0 or a bound, which ``predict_proba`` cuts off."""
        if self.forest.classes is None or not self.forest.aggregation.is_linear:
            return False
        has_bound = self.forest.aggregation.bounds is not None
        return has_bound or any(tree.value.min() < 0 for tree in self.forest.trees)

    @property
    def description(self) -> str:
        """In ASCII, on one line."""
        classes, name = self.forest.classes, self.forest.target_name
        of_survival = name_of_survival_output(self.forest.aggregation.horizon)
        if self.forest.aggregation.is_risk or name == of_survival:
            return of_survival
        of_target = f" of {name!a}" if name else ""
        if classes is None or self.column is None:
            return f"the predicted {'class' if classes else 'value'}{of_target}"
        return f"the probability of the class {classes[self.column]!a}{of_target}"


def make_plan(
    model: Forest, language: str, of_class: object = None, output: str = "auto"
) -> ExportPlan:
    check_choice("output", output, ("auto", "probability", "prediction"))
    work = f"Writing this model in {language}"
    if model.tree_ids is not None:
        model.output.require_averaging("Predicting from a subset of trees")
    model.aggregation.require_output()
    remedy = "export the rules from distill instead"
    if any(tree.surrogates is not None for tree in model.trees):
        raise InputError(f"{work} would lose its surrogate splits; {remedy}.")
    if model.aggregation.target_steps:
        raise InputError(f"{work} would lose the transformation of its target; {remedy}.")
    forest = replace(standalone(model, work, by_name=True), _in_bag=None)
    if forest.classes is None and output == "probability":
        raise InputError("A regression has no probabilities; leave output out.")
    if of_class is not None and output == "prediction":
        raise InputError("of_class picks a probability; leave it out, or leave output out.")
    column = class_position(forest.classes, of_class)
    has_many = len(forest.classes or ()) > 2 and output == "auto" and of_class is None
    wants_class = forest.classes is not None and (output == "prediction" or has_many)
    return ExportPlan(forest, None if wants_class else column)


def number_of(label: str) -> float | None:
    """The number that a label stands for, as "020" does for 20 and "True" for 1."""
    try:
        number = float({"true": "1", "false": "0"}.get(label.strip().lower(), label))
    except ValueError:
        return None
    return number if isfinite(number) else None


def spellings(levels: tuple[str, ...]) -> dict[str, int]:
    """The code of each text that ``predict`` takes for a level, and that a table is likely to hold.

    One NaN makes pandas write 40 as 40.0, and a database writes True as 1.
    """
    texts = list(levels)
    numbers = [number for number in map(number_of, levels) if number is not None]
    texts += [text for number in numbers for text in (label_of(number), repr(number))]
    for flag in ("true", "false"):
        texts += [flag, flag.title(), flag.upper()]
    codes = match_labels(texts, levels).tolist()
    return {text: code for text, code in sorted(zip(texts, codes, strict=True)) if code >= 0}


def short_decimal(value: float) -> str | None:
    """None where R or SQLite, whose parsers round twice, might read another number."""
    text = repr(float(value) + 0).removesuffix(".0")
    is_short = float(f"{value:.15g}") == value and "e" not in text
    return text if is_short and abs(Fraction(text) - Fraction(value)) < 0.499 * ulp(value) else None
