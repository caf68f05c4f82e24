"""One variable's effect in a sentence."""

from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure.insight.findings import Findings
from pyrf_structure.insight.showing import about, figure, listed

_NO_EFFECT = "no clear effect on average, so it may act together with others"
_MOST_STEPS = 2
_MOST_OF_A_CHANGE, _SHORT = 0.65, 0.35  # shares of an effect, and of a variable's range
_MOST_MEMBERS = 3
RARE = 0.009  # a share of rows that is too small to speak of
_LEAST_TURN = 0.25  # of an effect's range, for it to count as turning back


class EffectTeller:
    def __init__(self, found: Findings) -> None:
        self._found = found
        # An average over a sample holds about two digits of the largest effect.
        largest = found.effects.groupby("variable")["output"].agg(np.ptp).max()
        self._decimals = 1 - int(np.floor(np.log10(largest))) if largest > 0 else 2

    def item(self, members: list[str]) -> str:
        """For a variable alone, or for a group, which is told by its first member."""
        told = self._tell(members[0])
        if len(members) == 1:
            return f"- {members[0]}: {told}."
        names = listed(members, _MOST_MEMBERS)
        return f"- {names} stand in for each other. By {members[0]} alone, {told}."

    def subject(self, label: Any) -> str:
        target = self._found.target_name
        if self._found.classes is None:
            return f"predicted {target}" if target else "the prediction"
        if isinstance(label, str):
            return f"the chance of {label!r}"
        return f"the chance that {target} is {label}" if target else f"the chance of class {label}"

    def _tell(self, name: str) -> str:
        found = self._found
        shape = found.variables.set_index("variable")["shape"].get(name)
        effects = found.effects[found.effects["variable"] == name]
        cuts = found.cuts[(found.cuts["variable"] == name) & found.cuts["confirmed"]]
        if effects.empty:
            return _NO_EFFECT
        label = None
        if found.classes is not None:
            label = effects.groupby("class", sort=False)["output"].agg(np.ptp).idxmax()
            effects = effects[effects["class"] == label]
        if effects["place"].isna().all():
            return self._on_categories(effects, label)
        known = effects.dropna(subset="place")
        gaps = effects["output"][effects["place"].isna() & (effects["share_of_rows"] >= RARE)]
        usual = np.average(known["output"], weights=known["share_of_rows"] + 1e-9)
        gaps_stand_out = len(gaps) and abs(gaps.iloc[0] - usual) > np.ptp(known["output"]) / 2
        has_effect = shape != "none alone" and len(known) > 1
        if not gaps_stand_out:
            return self._on_number(known, cuts, shape, label) if has_effect else _NO_EFFECT
        if_missing = f"{self._output(gaps.iloc[0])} when it is missing"
        if has_effect:
            return f"{self._on_number(known, cuts, shape, label)}; it is {if_missing}"
        return f"{self.subject(label)} is {if_missing}, and {self._output(usual)} otherwise"

    def _on_number(self, effects: pd.DataFrame, cuts: pd.DataFrame, shape: Any, label: Any) -> str:
        if len(effects) == 2 or cuts.empty:
            return self._on_curve(effects, label, is_gradual=shape == "gradual")
        if shape == "steps" or len(self._found.classes or ()) > 2:
            return self._on_steps(cuts, None)
        curve = self._on_curve(effects, label, is_gradual=False)
        return f"{curve}, and {self._on_steps(cuts, self.subject(label))}"

    def _on_categories(self, effects: pd.DataFrame, label: Any) -> str:
        shares = effects["share_of_rows"]
        ranked = effects[shares >= min(RARE, shares.nlargest(2).min())].sort_values("output")
        if len(effects) == 2:
            both = [f"{self._output(one.output)} for {one.value}" for one in ranked.itertuples()]
            return f"{self.subject(label)} is {listed(both[::-1])}"
        lowest, highest = (
            f"{level['value']} ({self._output(level['output'])})"
            for level in (ranked.iloc[0], ranked.iloc[-1])
        )
        return f"{self.subject(label)} is highest for {highest} and lowest for {lowest}"

    def _on_curve(self, effects: pd.DataFrame, label: Any, is_gradual: bool) -> str:
        shares = effects["share_of_rows"]
        is_inside = (shares.cumsum() >= RARE) & (shares[::-1].cumsum()[::-1] >= RARE)
        effects = effects[is_inside] if is_inside.sum() >= 2 else effects
        outputs = effects["output"].to_numpy()
        values = [one if isinstance(one, str) else figure(one, 3) for one in effects["value"]]
        points = [f"{self._output(y)} at {x}" for x, y in zip(values, outputs, strict=True)]
        subject, ends = self.subject(label), outputs[[0, -1]]
        if len(outputs) == 2:
            return f"{subject} is {points[0]} and {points[1]}"
        least_turn = _LEAST_TURN * np.ptp(outputs)
        if outputs.max() - ends.max() > least_turn:
            peak = points[outputs.argmax()]
            return f"{subject} rises from {points[0]} to {peak}, then falls to {points[-1]}"
        if ends.min() - outputs.min() > least_turn:
            trough = points[outputs.argmin()]
            return f"{subject} falls from {points[0]} to {trough}, then rises to {points[-1]}"
        verb = "rises" if ends[1] > ends[0] else "falls"
        if steep := _steep_stretch(effects["place"].to_numpy(), outputs):
            first, last = (values[position] for position in steep)
            where = f"mostly between {first} and {last}"
            return f"{subject} {verb} from {points[0]} to {points[-1]}, {where}"
        return (
            f"{subject} {verb}{' gradually' if is_gradual else ''} from {points[0]} to {points[-1]}"
        )

    def _on_steps(self, cuts: pd.DataFrame, last_subject: str | None) -> str:
        phrases = []
        for _, cut in cuts.head(_MOST_STEPS).sort_values("threshold").iterrows():
            size = abs(cut["change"])
            amount = about(size) if self._found.classes is None else f"{about(100 * size)} points"
            direction = "up" if cut["change"] > 0 else "down"
            phrase = f"steps {direction} by {amount} above {cut['condition'].rpartition(' > ')[2]}"
            subject = self.subject(cut["class"])
            phrases.append(phrase if subject == last_subject else f"{subject} {phrase}")
            last_subject = subject
        return listed(phrases)

    def _output(self, value: float) -> str:
        if self._found.classes is not None:
            return f"{value:.0%}"
        return f"{round(value, self._decimals) + 0:,.{max(self._decimals, 0)}f}"


def _steep_stretch(places: Floats, outputs: Floats) -> tuple[int, int] | None:
    """The ends of a short stretch that holds most of the change, if there is one."""
    whole = outputs[-1] - outputs[0]
    holds_most = (outputs - outputs[:, None]) * np.sign(whole) >= _MOST_OF_A_CHANGE * abs(whole)
    widths = np.where(np.triu(holds_most, 1), places - places[:, None], np.inf)
    first, last = divmod(int(widths.argmin()), len(places))
    return (first, last) if widths.min() <= _SHORT * np.ptp(places) else None
