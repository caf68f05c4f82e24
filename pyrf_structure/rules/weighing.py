"""The weights of given rules: least squares for values, and a logistic fit for classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

from pyrf_structure._support.arrays import Bools, Floats

RIDGE = 1e-5  # a row; keeps a weight finite where the forest is certain
_LEAST_CURVATURE = 0.05
_MOST_STEPS, _LEVELING_STEPS = 30, 20
_RARE = 1e-6
_SMOOTHING = 0.02  # keeps the logarithm of a share of a few votes from being mostly noise
_SETTLED = 1e-4


@dataclass(frozen=True, eq=False)
class Goal:
    """What the forest says of the probes: standard scores, or the probabilities of all classes.

    Of two classes only the last is given.
    """

    outputs: Floats
    are_classes: bool

    def fitted(self, scores: Floats) -> Floats:
        if not self.are_classes:
            return scores
        return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)

    def own_scores(self) -> Floats:
        """Those that would give about these outputs."""
        if not self.are_classes:
            return self.outputs
        logs = np.log(self.outputs + _SMOOTHING)
        if logs.shape[1] == 1:
            return logs - np.log(1 - self.outputs + _SMOOTHING)
        return logs - logs.mean(axis=1, keepdims=True)

    def loss(self, scores: Floats) -> float:
        if not self.are_classes:
            return float(((scores - self.outputs) ** 2).sum() / 2)
        top = scores.max(axis=1, keepdims=True).clip(min=0 if scores.shape[1] == 1 else None)
        rest = np.exp(-top) if scores.shape[1] == 1 else 0
        normal = top + np.log(np.exp(scores - top).sum(axis=1, keepdims=True) + rest)
        return float(normal.sum() - (scores * self.outputs).sum())

    def base_for(self, scores: Floats, mean: Floats, start: Floats) -> Floats:
        """What to add to the scores, so that what they give has this mean."""
        if not self.are_classes:
            return mean - scores.mean(axis=0)
        link = logit if scores.shape[1] == 1 else np.log
        base = start
        for _ in range(_LEVELING_STEPS):
            shares = np.clip([mean, self.fitted(scores + base).mean(axis=0)], _RARE, 1 - _RARE)
            base = base + link(shares[0]) - link(shares[1])
        return base

    def curvatures(self, fitted: Floats) -> Floats:
        """One a row: about how much its loss bends. Where the rules are sure, it hardly does."""
        if not self.are_classes:
            return np.ones(len(fitted))
        bends = fitted * (1 - fitted)
        return np.maximum(bends.max(axis=1), _LEAST_CURVATURE)


def fit_weights(is_met: Bools, goal: Goal, start: Floats | None = None) -> tuple[Floats, float]:
    """Shape (1 + n_rules, n_scores), the base first; and the loss. One row of ``is_met`` a rule."""
    design = np.vstack([np.ones(len(goal.outputs)), is_met])
    rough = design.astype(np.float32)  # enough for the curvature, which only steers
    ridge = np.full((len(design), 1), RIDGE * design.shape[1])
    ridge[0] *= 1e-3
    weights = np.zeros((len(design), goal.outputs.shape[1])) if start is None else start

    def loss_at(weights: Floats) -> float:
        return goal.loss(design.T @ weights) + float((ridge * weights**2).sum() / 2)

    loss = loss_at(weights)
    for _ in range(_MOST_STEPS if goal.are_classes else 1):
        fitted = goal.fitted(design.T @ weights)
        slope = design @ (goal.outputs - fitted) - ridge * weights
        bends = fitted * (1 - fitted) if goal.are_classes else np.ones_like(fitted)
        step = np.column_stack(
            [
                np.linalg.solve((rough * bend) @ rough.T + np.diagflat(ridge), of_score)
                for bend, of_score in zip(
                    bends.T.astype(np.float32, order="C"), slope.T, strict=True
                )
            ]
        )
        while (lower := loss_at(weights + step)) > loss and np.abs(step).max() > _SETTLED:
            step /= 2
        weights, fall, loss = weights + step, loss - lower, lower
        if fall < _SETTLED * design.shape[1]:
            break
    return weights, loss
