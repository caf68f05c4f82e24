"""How the outputs of trees become the output of the model."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure.errors import InputError, check_choice, quoted

# "logistic" gives class proportions, and "sigmoid" the same curve as a regression's value.
Link = Literal["identity", "logistic", "sigmoid", "softmax", "exp"]


@dataclass(frozen=True)
class Aggregation:
    """The model's output is ``link(intercept + slope * combined)``.

    Attributes
    ----------
    kind
        ``"vote"``: the mean of one-hot leaves. ``"mean"``: the mean of proportions or values.
        ``"sum"``: the sum, as in boosting, where no subset of the trees is a model.
    intercept
        One number an output: a boosted model's base score, or randomForest's bias correction.
    cutoff
        One number a class; the winner has the greatest output over cutoff.
    bounds
        The least and the greatest value that a regression gives; None for no limit on that side.
    threshold
        The first of two classes wins from this proportion on. It settles exactly the rows on
        which ``cutoff``, which then says the same, would tie.
    unread
        Steps that the source model takes after its trees and that cannot be taken here. With
        any, the trees can be compared, but the model as a whole does not predict.
    """

    kind: Literal["vote", "mean", "sum"] = "mean"
    link: Link = "identity"
    intercept: tuple[float, ...] | None = None
    slope: float = 1.0
    cutoff: tuple[float, ...] | None = None
    bounds: tuple[float | None, float | None] | None = None
    threshold: float | None = None
    unread: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("vote", "mean", "sum"))
        check_choice("link", self.link, get_args(Link))

    def finish(self, total: Floats, n_trees: int) -> Floats:
        """Turn leaf values summed over trees into values or class proportions, one row a row."""
        if self.unread:
            raise InputError(
                f"The model's predictions depend on {quoted(self.unread)}, which cannot be "
                "applied here; compare its trees without rows, or read the bare forest inside it."
            )
        combined = total if self.kind == "sum" else total / n_trees
        margin = self.slope * combined + np.asarray(self.intercept or 0.0)
        if self.link in ("logistic", "sigmoid"):
            second = np.exp(-np.logaddexp(0, -margin))
            is_two_classes = self.link == "logistic" and margin.shape[1] == 1
            return np.hstack([1 - second, second]) if is_two_classes else second
        if self.link == "softmax":
            odds = np.exp(margin - margin.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)
        values = np.exp(margin) if self.link == "exp" else margin
        if self.bounds is None:
            return values
        low, high = self.bounds
        return values.clip(-np.inf if low is None else low, np.inf if high is None else high)
