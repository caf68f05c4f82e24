"""A model as one SQL expression, apart from what differs between databases."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Bools, Ints
from pyrf_structure.errors import InputError
from pyrf_structure.forest.calibration import ScoreMap
from pyrf_structure.forest.conditions import Condition, as_rule, left_condition, path_to
from pyrf_structure.forest.encoding.terms import Term, columns_of
from pyrf_structure.forest.export.plan import (
    ExportPlan,
    number_of,
    short_decimal,
)
from pyrf_structure.forest.features import Feature, match_labels, missing_ranges, refuses_missing
from pyrf_structure.forest.tree import Tree

_MOST_IN_A_SUM = 100  # SQLite and DuckDB limit an expression's depth to 1,000


class SqlWriter(ABC):
    """A dialect says how columns are read and numbers written."""

    infinity: ClassVar[str]
    functions: ClassVar[Mapping[tuple[str, int], str]]  # R's, by name and number of arguments
    fence = ""  # ends a subquery, so that the planner does not copy it into each use

    def __init__(self, plan: ExportPlan) -> None:
        self.plan, self.forest = plan, plan.forest
        self.used = {variable: self.forest.features[variable] for variable in plan.used}
        self.columns: dict[str, list[Feature]] = {}  # with the variables that are made of each
        for feature in self.used.values():
            for name in columns_of(plan.term_of(feature)):
                self.columns.setdefault(name, []).append(feature)
        taken = {name.lower() for name in (*self.columns, *self.forest.feature_names)}
        self.aliases = (name for k in count() if (name := f"score_{k}") not in taken)
        self.values = {variable: self.read(feature) for variable, feature in self.used.items()}

    @abstractmethod
    def as_number(self, column: str) -> str:
        """The column in double precision."""

    @abstractmethod
    def among(self, variable: int, passes: Bools) -> str:
        """The last of ``passes`` is for any other label. A missing value does not pass."""

    @abstractmethod
    def compare_dates(self, value: str, sign: str, moment: str) -> str:
        """``moment`` is in UTC."""

    def write(self) -> str:
        comment = re.sub(r"[^\w ',.-]", "?", self.plan.description)  # a name must not end it
        return f"/* Gives {comment}. */\n{self.expression()}"

    def expression(self) -> str:
        column = self.plan.column
        if self.forest.aggregation.calibration:
            result = self._calibrated(column)
        else:
            result = self._with_margins(self._winner) if column is None else self._output(column)
        refused = "".join(f"WHEN {test} THEN NULL\n" for test in self.refusals())
        return f"CASE\n{refused}ELSE {result} END" if refused else f"({result})"

    def refusals(self) -> Iterator[str]:
        for variable, feature in self.used.items():
            if refuses_missing(feature):
                yield f"{self.values[variable]} IS NULL"
            if feature.levels and feature.unseen_code is None:
                yield self.among(variable, np.array([False] * len(feature.levels) + [True]))

    def read(self, feature: Feature) -> str:
        term = self.plan.term_of(feature)
        if feature.levels or feature.is_date:
            if term[0] != "column":
                raise _not_in_sql(feature.name)
            return quoted_name(term[1])
        value = self.term(term, feature.name)
        for low, high in missing_ranges(feature):
            is_missing = f"{value} BETWEEN {self.number(low)} AND {self.number(high)}"
            value = f"CASE WHEN {is_missing} THEN NULL ELSE {value} END"
        return value

    def term(self, term: Term, name: str) -> str:
        match term:
            case ("column", column):
                return self.as_number(quoted_name(column))
            case ("number", value):
                return self.double(value)
            case ("within", inner, lowest, fill):
                value = self.term(inner, name)
                filled = "" if fill is None else f"WHEN {value} IS NULL THEN {self.double(fill)} "
                return f"CASE {filled}WHEN {value} >= {self.number(lowest)} THEN {value} END"
            case ("call", function, *parts) if (function, len(parts)) in self.functions:
                arguments = (self.term(part, name) for part in parts)
                return self.functions[function, len(parts)].format(*arguments)
        raise _not_in_sql(name)

    def exp(self, value: str) -> str:
        return f"EXP({value})"

    def literal(self, label: object) -> str:
        return _quote(label, "'") if isinstance(label, str) else str(label).upper()

    def number(self, value: float) -> str:
        if np.isinf(value):
            return self.infinity if value > 0 else f"-{self.infinity}"
        return short_decimal(value) or f"{value:.17e}"

    def double(self, value: float) -> str:
        """Without an exponent, DuckDB would add up decimals, and SQLite divide whole numbers."""
        text = self.number(value)
        return text if "e" in text else f"{text}e0"

    def _output(self, column: int) -> str:
        link, bounds = self.forest.aggregation.link, self.forest.aggregation.bounds
        if link == "softmax" or self.plan.may_overshoot:
            return self._with_margins(lambda margins: self._share(margins, column))
        if link == "logistic" and self.forest.output.n_leaf_values == 1:
            return "1 / (1 + {})".format(self.exp(f"{'-' * column}({self._margin(0)})"))
        value = self._linked(self._margin(column))
        if bounds is None:
            return value
        name = next(self.aliases)
        ends = zip("<>", bounds, strict=True)
        limits = [(sign, self.number(end)) for sign, end in ends if end is not None]
        clipped = " ".join(f"WHEN {name} {sign} {end} THEN {end}" for sign, end in limits)
        source = f"(SELECT {value} AS {name}{self.fence}) AS scores"
        return f"(SELECT CASE {clipped} ELSE {name} END FROM {source})"

    def _linked(self, margin: str) -> str:
        forms = {"identity": margin, "exp": self.exp(margin)}
        return forms.get(self.forest.aggregation.link) or self._sigmoid(margin)

    def _sigmoid(self, margin: str) -> str:
        return f"1 / (1 + {self.exp(f'-({margin})')})"

    def _share(self, margins: list[str], column: int) -> str:
        if self.forest.aggregation.link == "softmax":
            return f"1 / ({' + '.join(self.exp(f'{one} - {margins[column]}') for one in margins)})"
        least = self.double((self.forest.aggregation.bounds or [0])[0] or 0)
        kept = [f"CASE WHEN {one} > {least} THEN {one} ELSE {least} END" for one in margins]
        return f"{kept[column]} / ({' + '.join(kept)})"

    def _winner(self, margins: list[str]) -> str:
        aggregation = self.forest.aggregation
        if aggregation.link == "softmax":
            shares = [f"({self._share(margins, column)})" for column in range(len(margins))]
            shares = shares if aggregation.cutoff or aggregation.threshold else margins
        else:
            shares = [f"({self._linked(margin)})" for margin in margins]
        return self._largest(shares)

    def _largest(self, shares: list[str]) -> str:
        aggregation = self.forest.aggregation
        classes = list(map(self.literal, self.forest.classes or ()))
        if len(shares) < len(classes):
            shares.insert(0, f"(1 - {shares[0]})")
        if aggregation.threshold is not None:
            is_second = f"{shares[0]} < {self.number(aggregation.threshold)}"
            return f"CASE WHEN {is_second} THEN {classes[1]} ELSE {classes[0]} END"
        if aggregation.cutoff:
            pairs = zip(shares, aggregation.cutoff, strict=True)
            shares = [f"{share} / {self.number(cutoff)}" for share, cutoff in pairs]
        branches = []
        for k, share in enumerate(shares[:-1]):
            wins = " AND ".join(f"{share} >= {later}" for later in shares[k + 1 :])
            branches.append(f"WHEN {wins} THEN {classes[k]}")
        return "\n".join(["CASE", *branches, f"ELSE {classes[-1]} END"]) if branches else classes[0]

    def _calibrated(self, column: int | None) -> str:
        """A subquery for each step: the margins, the folds' scores, their maps, and the mean."""
        source = ""

        def select(values: Iterable[str]) -> list[str]:
            nonlocal source
            named = {next(self.aliases): value for value in values}
            listed = ",\n".join(f"{value} AS {name}" for name, value in named.items())
            source = f"\nFROM (SELECT\n{listed}{source}{self.fence}) AS scores"
            return list(named)

        margins = select(map(self._margin, range(len(self.plan.intercepts))))
        scores, maps = list[str](), list[ScoreMap]()
        for fold, columns, intercepts in self.plan.folds():
            own = [
                f"({margins[k]} + {self.double(one)})"
                for k, one in zip(columns, intercepts, strict=True)
            ]
            scores += (own if fold.on_margins else self._probabilities(own))[-len(fold.maps) :]
            maps += fold.maps
        mapped = select(map(self._mapped, maps, select(scores)))
        by_fold = np.reshape(mapped, (len(self.forest.aggregation.calibration), -1)).tolist()
        by_class = zip(*map(_scaled_to_one, by_fold), strict=True)
        shares = select([f"({' + '.join(one)}) / {len(by_fold)}" for one in by_class])
        return f"(SELECT {self._largest(shares) if column is None else shares[column]}{source})"

    def _probabilities(self, margins: list[str]) -> list[str]:
        if self.forest.aggregation.link == "softmax":
            return [self._share(margins, column) for column in range(len(margins))]
        shares = list(map(self._linked, margins))
        return [f"1 - {shares[0]}", *shares] if len(shares) == 1 else shares

    def _with_margins(self, use: Callable[[list[str]], str]) -> str:
        """A subquery names each margin, so that it is written and computed once."""
        names = [next(self.aliases) for _ in self.plan.intercepts]
        margins = ",\n".join(f"{self._margin(k)} AS {name}" for k, name in enumerate(names))
        return f"(SELECT {use(names)}\nFROM (SELECT\n{margins}{self.fence}) AS scores)"

    def _margin(self, column: int) -> str:
        trees = [tree for tree in self.plan.trees if tree.value[:, column].any()]
        terms = [self._tree(tree, column) for tree in trees]
        while len(terms) > _MOST_IN_A_SUM:
            starts = range(0, len(terms), _MOST_IN_A_SUM)
            terms = ["({})".format("\n+ ".join(terms[at : at + _MOST_IN_A_SUM])) for at in starts]
        intercept, slope = self.double(self.plan.intercepts[column]), self.forest.aggregation.slope
        if self.plan.divisor == 1 and slope == 1:
            return "\n+ ".join([intercept, *terms])
        mean = "({}) / {}".format("\n+ ".join([self.double(0), *terms]), self.plan.divisor)
        scaled = mean if slope == 1 else f"{self.number(slope)} * ({mean})"
        return f"{scaled} + {intercept}" if self.plan.intercepts[column] else scaled

    def _tree(self, tree: Tree, column: int) -> str:
        if (leaf := as_rule(tree)) is not None:
            tests = " AND ".join(map(self._test, path_to(self.forest.features, tree, leaf)))
            return f"CASE WHEN {tests} THEN {self.double(tree.value[leaf, column])} ELSE 0 END"
        return self._branch(tree, 0, tree.value[:, column], _nesting(tree))

    def _branch(self, tree: Tree, node: int, values: np.ndarray, nesting: Ints) -> str:
        """The bushier side stays in the same CASE, since SQLite cannot nest more than about 20."""
        branches = []
        while tree.left[node] >= 0:
            condition = left_condition(self.forest.features, tree, node)
            nested, node = int(tree.left[node]), int(tree.right[node])
            if nesting[nested] > nesting[node]:
                condition, nested, node = condition.reversed(), node, nested
            result = self._branch(tree, nested, values, nesting)
            branches.append(f"WHEN {self._test(condition)} THEN {result}")
        last = self.double(values[node])
        return f"CASE {' '.join(branches)} ELSE {last} END" if branches else last

    def _test(self, condition: Condition) -> str:
        feature, value = self.forest.features[condition.variable], self.values[condition.variable]
        sign = ">" if condition.is_above else "<="
        if condition.codes is not None and feature.levels:
            test = self.among(condition.variable, condition.codes)
        elif condition.codes is not None:
            test = _among_codes(value, condition.codes)
        elif condition.threshold == np.inf:
            test = "1 = 0" if condition.is_above else f"{value} IS NOT NULL"
        elif feature.is_date:
            test = self.compare_dates(value, sign, _moment(condition.threshold))
        else:
            test = f"{value} {sign} {self.number(condition.threshold)}"
        if value == self.as_number(quoted_name(feature.name)):
            value = quoted_name(feature.name)  # shorter to read
        return f"({test} OR {value} IS NULL)" if condition.passes_missing else test

    def _mapped(self, score_map: ScoreMap, score: str) -> str:
        kind, first, second = score_map
        if kind == "clip":
            low, high = map(self.double, first)
            ends = f"WHEN {score} < {low} THEN {low} WHEN {score} > {high} THEN {high}"
            return self._mapped(second, f"(CASE {ends} ELSE {score} END)")
        if kind == "logit":
            return self._mapped(second, f"LN({score} / (1 - {score}))")
        if kind == "sigmoid":
            return self._sigmoid(f"{self.double(first)} * {score} + {self.double(second)}")
        if kind == "power":
            base = f"CASE WHEN {score} > 0 THEN {score} ELSE 0 END + {self.double(second[0])}"
            return f"{self.double(second[1])} * POWER({base}, {self.double(first)})"
        branches = [f"WHEN {score} <= {self.number(first[0])} THEN {self.double(second[0])}"]
        for (start, low), (end, high) in pairwise(zip(first, second, strict=True)):
            rise = (
                f" + {self.double((high - low) / (end - start))} * ({score} - {self.double(start)})"
            )
            value = self.double(low) + (rise if high > low else "")
            branches.append(f"WHEN {score} < {self.number(end)} THEN {value}")
        return f"CASE {' '.join(branches)} ELSE {self.double(second[-1])} END"


def among_listed(
    value: str, read: str, codes: Mapping[Any, int], passes: Bools, write: Callable[[Any], str]
) -> str:
    """``read`` is the value in the form of the labels in ``codes``."""
    named = [write(label) for label, code in codes.items() if passes[code] != passes[-1]]
    if not named:
        return f"{value} IS NOT NULL" if passes[-1] else "1 = 0"
    return f"{read} {'NOT IN' if passes[-1] else 'IN'} ({', '.join(named)})"


def numeric_labels(levels: tuple[str, ...]) -> dict[float, int]:
    """The code of each number that stands for a level."""
    numbers = [number for number in map(number_of, levels) if number is not None]
    pairs = zip(numbers, match_labels(numbers, levels).tolist(), strict=True)
    return {number: code for number, code in pairs if code >= 0}


def are_exact_as_doubles(numbers: Iterable[float]) -> bool:
    return not any(2**53 <= abs(one) <= 2**64 for one in numbers)


def _moment(days: float) -> str:
    days = float(np.clip(days, -100_000, 100_000))
    microseconds = round(days * 86_400e6)
    microseconds -= microseconds / 86_400e6 > days
    return pd.Timestamp(microseconds, unit="us").isoformat(" ", "microseconds")


def _scaled_to_one(mapped: list[str]) -> list[str]:
    if len(mapped) == 1:
        return [f"(1 - {mapped[0]})", mapped[0]]
    total = " + ".join(mapped)
    return [f"COALESCE({one} / NULLIF({total}, 0), 1e0 / {len(mapped)})" for one in mapped]


def _nesting(tree: Tree) -> Ints:
    """Strahler's number, which is at most the logarithm of the number of leaves."""
    nesting = np.zeros(tree.n_nodes, dtype=np.intp)
    for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
        left, right = nesting[tree.left[node]], nesting[tree.right[node]]
        nesting[node] = left + 1 if left == right else max(left, right)
    return nesting


def _among_codes(value: str, passes: Bools) -> str:
    """A code's fraction is dropped."""
    codes = np.flatnonzero(passes[:-1] != passes[-1])
    ranges = [f"{value} >= {code} AND {value} < {code + 1}" for code in codes]
    return f"{'NOT ' * bool(passes[-1])}({' OR '.join(ranges) or f'{value} <> {value}'})"


def _not_in_sql(name: str) -> InputError:
    return InputError(
        f"The model's formula makes {name!r}, which SQL cannot compute as R does; use to_r, or "
        "fit the model on a column that holds it."
    )


def quoted_name(name: str) -> str:
    return _quote(name, '"')


def _quote(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the zero byte in {text!r}; rename it and refit.")
    return mark + text.replace(mark, 2 * mark) + mark
