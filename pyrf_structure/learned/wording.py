"""One variable's effect in words."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.text import (
    about,
    digits_to_distinguish,
    figure,
    listed,
)
from pyrf_structure.forest.output import name_of_survival_output

if TYPE_CHECKING:
    from pyrf_structure.learned.result import Consensus

_NO_EFFECT = "the rows show no clear effect of it alone; it may be weak, or act with others"
_MOST_STEPS, _MOST_LEGS = 2, 3
_MOST_MEMBERS = 3
_NEGLIGIBLE = 0.01  # of the largest effect
_UNITS_A_CHANGE = 5  # of its last digit, at least
_LEAST_MOVE = 0.1  # in a class's probability

RARE = 0.009  # a share of rows that is too small to speak of

_MOST_OF_A_CHANGE, _SHORT = 0.65, 0.35  # shares of an effect, and of a variable's range
_LEAST_TURN = 0.25  # of an effect's range, for it to count as turning back
_FLAT, _LONG = 0.05, 0.25  # shares of an effect, and of a variable's range


class EffectDescriber:
    """Puts the effects of a consensus into words."""

    def __init__(self, found: Consensus) -> None:
        self._found = found
        by_curve = found.effects.groupby(["variable", "class"], dropna=False)["output"]
        self._largest = max((by_curve.max() - by_curve.min()).tolist(), default=0)

    def item(self, members: list[str]) -> str:
        """For a variable alone, or for a group, which is described by its first member."""
        first = members[0]
        if len(members) == 1:
            return f"- {first}: {self.describe(first)}."
        group = self._found.variables.set_index("variable")["group"][first]
        names = listed(members, _MOST_MEMBERS)
        if not self._found.groups.set_index("group")["are_near_copies"][group]:
            opening = f"{names} are correlated, and confirmed only as a group"
            return f"- {opening}. By {first}, {self.describe(first)}."
        moves = self.leading_effect(first)[0]["moves_with"].notna().any()
        way = f"By {first}, as they move together" if moves else f"By {first} alone"
        return f"- {names} stand in for each other. {way}, {self._describe(first)}."

    def subject(self, label: Any) -> str:
        target = self._found.target_name
        if self._found.task == "survival":
            return name_of_survival_output(self._found.horizon)
        if (quantile := self._found.quantile) is not None:
            return f"the predicted {name_of_quantile(quantile)}{f' of {target}' if target else ''}"
        if self._found.classes is None:
            return f"predicted {target}" if target else "the prediction"
        if self._found.probabilities == "scores":
            return f"the score for {repr(label) if isinstance(label, str) else f'class {label}'}"
        if isinstance(label, str):
            return f"the chance of {label!r}"
        return f"the chance that {target} is {label}" if target else f"the chance of class {label}"

    def leading_effect(self, name: str) -> tuple[pd.DataFrame, Any]:
        """The variable's effect on the class that moves most, and that class."""
        effects = self._found.effects[self._found.effects["variable"] == name]
        if effects.empty or self._found.classes is None:
            return effects, None
        label = effects.groupby("class", sort=False)["output"].agg(np.ptp).idxmax()
        return effects[effects["class"] == label], label

    def shape(self, name: str) -> Any:
        return self._found.variables.set_index("variable")["shape"].get(name)

    def has_effect(self, name: str, known: pd.DataFrame) -> bool:
        if len(known) < 2:
            return False
        if self.shape(name) != "none alone":
            return True
        # The shape is judged on all classes at once, which hides an effect on a few of many.
        found = self._found
        is_confirmed = found.variables["confirmed"][found.variables["variable"] == name].any()
        moves_far = np.ptp(known["output"]) > max(_mean_output(known), _LEAST_MOVE)
        return bool(len(found.classes or ()) > 2 and is_confirmed and moves_far)

    def output_if_missing(self, effects: pd.DataFrame) -> float | None:
        """The output for a missing value, if that stands out from those for numbers."""
        known = effects.dropna(subset="place")
        missing = effects["output"][effects["place"].isna() & (effects["share_of_rows"] >= RARE)]
        if missing.empty or known.empty:
            return None
        stands_out = abs(missing.iloc[0] - _mean_output(known)) > np.ptp(known["output"]) / 2
        return missing.iloc[0] if stands_out else None

    def describe(self, name: str) -> str:
        """The variable's effect as a clause."""
        effects = self.leading_effect(name)[0]
        others = effects["moves_with"].dropna()
        along = f"with {others.iloc[0]} moving along, " if len(others) else ""
        return along + self._describe(name)

    def hardly_changes(self, outputs: ArrayLike) -> bool:
        return bool(
            np.ptp(outputs) <= max(_NEGLIGIBLE * self._largest, 1e-12 * np.abs(outputs).max())
        )

    def writer(self, outputs: ArrayLike) -> Callable[[float], str]:
        """Writes outputs with two digits of the largest effect, or enough for these to differ."""
        has_chances = self._found.has_chances
        unit = 0.01 if has_chances else self._largest / 10 or 0.01
        if not self.hardly_changes(outputs):
            unit = min(unit, np.ptp(outputs) / _UNITS_A_CHANGE)
        decimals = -int(np.floor(np.log10(unit) + 1e-9))
        if has_chances:
            return lambda value: f"{value:.{decimals - 2}%}"
        return lambda value: f"{round(value, decimals) + 0:,.{max(decimals, 0)}f}"

    def amount(self, change: float) -> str:
        size = abs(change)
        return f"{about(100 * size)} percentage points" if self._found.has_chances else about(size)

    def _describe(self, name: str) -> str:
        effects, label = self.leading_effect(name)
        if self.shape(name) == "identifier":
            return "it seems to identify individuals, so its effect is not shown"
        if effects.empty:
            return _NO_EFFECT
        if self.hardly_changes(effects["output"]):
            return f"{self.subject(label)} hardly changes"
        if effects["place"].isna().all():
            return self._on_categories(effects, label)
        known = effects.dropna(subset="place")
        text = self._on_number(name, known, label) if self.has_effect(name, known) else None
        if (for_missing := self.output_if_missing(effects)) is None:
            return text or _NO_EFFECT
        write = self.writer([for_missing, _mean_output(known)])
        if_missing = f"{write(for_missing)} when it is missing"
        if text:
            return f"{text}; it is {if_missing}"
        otherwise = write(_mean_output(known))
        return f"{self.subject(label)} is {if_missing}, and {otherwise} otherwise"

    def _on_number(self, name: str, effects: pd.DataFrame, label: Any) -> str:
        found, shape = self._found, self.shape(name)
        cuts = found.cuts[(found.cuts["variable"] == name) & found.cuts["confirmed"]]
        if len(effects) == 2 or cuts.empty:
            return self._on_curve(effects, label, is_gradual=shape == "gradual")
        if shape == "steps" or len(found.classes or ()) > 2:
            return self._on_steps(cuts, None)
        curve = self._on_curve(effects, label, is_gradual=False)
        return f"{curve}, and {self._on_steps(cuts, self.subject(label))}"

    def _on_categories(self, effects: pd.DataFrame, label: Any) -> str:
        ranked, subject, rare = (
            common_levels(effects),
            self.subject(label),
            _on_rare_levels(effects),
        )
        if self.hardly_changes(ranked["output"]):
            return f"{subject} hardly changes{rare}"
        write, ends = self.writer(ranked["output"]), ranked.iloc[[-1, 0]].itertuples()
        if len(effects) == 2:
            return (
                f"{subject} is {listed([f'{write(one.output)} for {one.value}' for one in ends])}"
            )
        highest, lowest = (f"{one.value} ({write(one.output)})" for one in ends)
        return f"{subject} is highest for {highest} and lowest for {lowest}{rare}"

    def _on_curve(self, effects: pd.DataFrame, label: Any, is_gradual: bool) -> str:
        effects = _without_tails(effects)
        places, outputs = effects["place"].to_numpy(), effects["output"].to_numpy()
        subject, verb, write = self.subject(label), _trend(outputs), self.writer(outputs)
        if self.hardly_changes(outputs):
            return f"{subject} hardly changes"
        digits = max(digits_to_distinguish(places, least=4) - 1, 3)
        values = [one if isinstance(one, str) else figure(one, digits) for one in effects["value"]]
        points = [f"{write(y)} at {x}" for x, y in zip(values, outputs, strict=True)]
        if len(outputs) == 2:
            return f"{subject} is {points[0]} and {points[1]}"
        if len(turns := _turning_points(outputs)) > 1 + _MOST_LEGS:
            lowest, highest = points[outputs.argmin()], points[outputs.argmax()]
            return f"{subject} goes up and down, between {lowest} and {highest}"
        if len(turns) > 2:
            ways = ["rises" if rise > 0 else "falls" for rise in np.diff(outputs[turns])]
            later = [f"{way} to {points[k]}" for way, k in zip(ways[1:], turns[2:], strict=True)]
            legs = [f"{ways[0]} from {points[0]} to {points[turns[1]]}", *later[:-1]]
            return f"{subject} {', '.join(legs)}, then {later[-1]}"
        if steep := _steep_stretch(places, outputs):
            first, last = (values[position] for position in steep)
            if first == last and not isinstance(effects["value"].iloc[0], str):
                ends = effects["value"].iloc[list(steep)].tolist()
                digits = digits_to_distinguish(ends, least=5) - 1
                first, last = (figure(end, digits) for end in ends)
            where = f"mostly between {first} and {last}"
            return f"{subject} {verb} from {points[0]} to {points[-1]}, {where}"
        final = len(places) - 1
        start = _plateau_end(places, outputs)
        end = final - _plateau_end(places[::-1], outputs[::-1])
        flat = [(0, start), (end, final)]
        plateaus = [f"from {values[low]} to {values[high]}" for low, high in flat if low < high]
        pace = " gradually" if is_gradual else ""
        text = f"{subject} {verb}{pace} from {points[start]} to {points[end]}"
        return f"{text}, with little change {listed(plateaus)}" if plateaus else text

    def _on_steps(self, cuts: pd.DataFrame, last_subject: str | None) -> str:
        phrases = []
        for _, cut in cuts.head(_MOST_STEPS).sort_values("threshold").iterrows():
            amount = self.amount(cut["change"])
            way = "up" if cut["change"] > 0 else "down"
            phrase = f"steps {way} by {amount} {_upper_side(cut)}"
            subject = self.subject(cut["class"])
            phrases.append(phrase if subject == last_subject else f"{subject} {phrase}")
            last_subject = subject
        return listed(phrases)


def describe_direction(found: Consensus, describer: EffectDescriber, name: str) -> str:
    """A variable's effect as a short phrase for a table."""
    effects, label = describer.leading_effect(name)
    cuts, has_many = found.cuts[found.cuts["variable"] == name], len(found.classes or ()) > 2
    if describer.shape(name) == "identifier":
        return "not shown for an identifier"
    if effects.empty:
        is_known = cuts["change"].notna().any()
        return _by_cut(cuts.iloc[0], describer, has_many) if is_known else "not known"
    subject = f"{describer.subject(label)} is " if has_many else ""
    known = effects.dropna(subset="place")
    if describer.hardly_changes(effects["output"]):
        return "hardly any"
    if known.empty:
        ranked = common_levels(effects)["value"]
        ends = f"highest for {ranked.iloc[-1]}, lowest for {ranked.iloc[0]}"
        return f"{subject}{ends}{_on_rare_levels(effects)}"
    parts = []
    if (for_missing := describer.output_if_missing(effects)) is not None:
        side = "higher" if for_missing > _mean_output(known) else "lower"
        parts.append(f"{subject}{side} when missing")
    if describer.has_effect(name, known):
        steps = cuts[cuts["confirmed"].fillna(False)]
        go_one_way = (steps["change"] > 0).nunique() == 1
        if describer.shape(name) == "steps" and go_one_way and len(known) > 2 and not has_many:
            parts.append(_by_cut(steps.iloc[0], describer, has_many))
        else:
            parts.append(_by_trend(found, name, known, subject))
    return "; ".join(parts) or "none clear by itself"


def _by_trend(found: Consensus, name: str, known: pd.DataFrame, subject: str) -> str:
    outputs = _without_tails(known)["output"].to_numpy()
    way = _trend(outputs)
    if len(known) == 2 and not subject:
        low, high = (one if isinstance(one, str) else figure(one, 6) for one in known["value"])
        return (
            f"↗ higher at {high} than at {low}"
            if way == "rises"
            else f"↘ lower at {high} than at {low}"
        )
    more = "later" if isinstance(known["value"].iloc[0], str) else "more"
    if len(found.classes or ()) > 2:
        changes = _changes_by_class(found, name)
        changes = changes[changes.abs() >= np.ptp(outputs) / 3]
        parts = [f"raises {changes.idxmax()}"] if changes.max() > 0 else []
        parts += [f"lowers {changes.idxmin()}"] if changes.min() < 0 else []
        if parts:
            return f"{more} {', '.join(parts)}"
    if way in ("rises", "falls") and (subject or not _steady_change(outputs)):
        return f"{subject}uneven, and {'higher' if way == 'rises' else 'lower'} at the top end"
    return {
        "peak": f"∩ {subject}highest in the middle",
        "trough": f"\u222a {subject}lowest in the middle",
        "rises": f"↗ {more} raises it",
        "falls": f"↘ {more} lowers it",
    }[way]


def _by_cut(cut: pd.Series, describer: EffectDescriber, has_many: bool) -> str:
    subject = f"{describer.subject(cut['class'])} is " if has_many else ""
    if np.isnan(cut["threshold"]):
        return f"{subject}different by category"
    arrow, way = ("↗", "higher") if cut["change"] > 0 else ("↘", "lower")
    return f"{arrow} {subject}{way} {_upper_side(cut)}"


def _changes_by_class(found: Consensus, name: str) -> pd.Series:
    known = found.effects[found.effects["variable"] == name].dropna(subset="place")
    changes = {}
    for label, curve in known.groupby("class", sort=False):
        outputs = _without_tails(curve)["output"].to_numpy()
        changes[label if isinstance(label, str) else f"class {label}"] = _steady_change(outputs)
    return pd.Series(changes)


def _steady_change(outputs: Floats) -> float:
    """From the low end to the high one; 0 if the curve goes back by over half of that."""
    change = outputs[-1] - outputs[0]
    rising = np.sign(change) * outputs
    return change if (np.maximum.accumulate(rising) - rising).max() <= abs(change) / 2 else 0.0


def _upper_side(cut: pd.Series) -> str:
    """The upper side of a cut on a number or a date."""
    bound = cut["condition"].rpartition(" > ")[2]
    return f"{'after' if re.match(r'[0-9]{4}-', bound) else 'above'} {bound}"


def _mean_output(effects: pd.DataFrame) -> float:
    return np.average(effects["output"], weights=effects["share_of_rows"] + 1e-9)


def common_levels(effects: pd.DataFrame) -> pd.DataFrame:
    """From the lowest output to the highest, without levels that are far rarer than most."""
    shares = effects["share_of_rows"]
    least = min(RARE, shares.median() / 4, shares.nlargest(2).min())
    return effects[shares >= least].sort_values("output")


def _on_rare_levels(effects: pd.DataFrame) -> str:
    """The caveat, if a rare level lies beyond the common ones."""
    common = common_levels(effects)["output"]
    return (
        "" if effects["output"].between(common.min(), common.max()).all() else ", rare levels aside"
    )


def _without_tails(effects: pd.DataFrame) -> pd.DataFrame:
    shares = effects["share_of_rows"]
    is_inside = (shares.cumsum() >= RARE) & (shares[::-1].cumsum()[::-1] >= RARE)
    return effects[is_inside] if is_inside.sum() >= 2 else effects


def _trend(outputs: Floats) -> str:
    """One of peak, trough, rises and falls."""
    ends, least_turn = outputs[[0, -1]], _LEAST_TURN * np.ptp(outputs)
    if outputs.max() - ends.max() > least_turn:
        return "peak"
    if ends.min() - outputs.min() > least_turn:
        return "trough"
    return "rises" if ends[1] > ends[0] else "falls"


def _turning_points(outputs: Floats) -> list[int]:
    """The curve's ends, its peak or trough, and each turn between moves of over half its range."""
    starts, way = [0], 0
    for last, sign in product(range(len(outputs)), (1, -1)):
        rising = sign * outputs[starts[-1] : last + 1]
        if sign != way and rising[-1] - rising.min() > np.ptp(outputs) / 2:
            starts.append(starts[-1] + int(rising.argmin()))
            way = sign
    middle = {"peak": [outputs.argmax()], "trough": [outputs.argmin()]}.get(_trend(outputs), [])
    return sorted({0, *starts[2:], *map(int, middle), len(outputs) - 1})


def _steep_stretch(places: Floats, outputs: Floats) -> tuple[int, int] | None:
    """The ends of a short stretch that holds most of the change, if there is one."""
    whole = outputs[-1] - outputs[0]
    holds_most = (outputs - outputs[:, None]) * np.sign(whole) >= _MOST_OF_A_CHANGE * abs(whole)
    widths = np.where(np.triu(holds_most, 1), places - places[:, None], np.inf)
    first, last = divmod(int(widths.argmin()), len(places))
    return (first, last) if widths.min() <= _SHORT * np.ptp(places) else None


def _plateau_end(places: Floats, outputs: Floats) -> int:
    """Where a long flat start ends; 0 if there is none."""
    has_moved = np.abs(outputs - outputs[0]) > _FLAT * np.ptp(outputs)
    end = max(int(has_moved.argmax()) - 1, 0)
    return end if abs(places[end] - places[0]) >= _LONG * np.ptp(places) else 0


def name_of_quantile(quantile: float) -> str:
    return "median" if quantile == 0.5 else f"{quantile:g} quantile"
