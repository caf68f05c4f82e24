"""Models inside scikit-learn's pipelines and searches."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from pyrf_structure.errors import InputError
from pyrf_structure.forest import Forest
from pyrf_structure.forest.rows import as_frame, find_columns


@dataclass(frozen=True)
class _Steps:
    """The fitted steps before a model, as a function of the user's table."""

    steps: tuple[Any, ...]
    absent_is_missing: bool = field(compare=False)

    def __call__(self, X: Any) -> Any:
        names = getattr(self.steps[0], "feature_names_in_", None)
        if names is not None and hasattr(X, "columns"):
            frame, _ = as_frame(X)
            X = frame.iloc[:, find_columns(names, list(map(str, frame)))].set_axis(names, axis=1)
        try:
            for step in self.steps:
                X = step.transform(X)
        except (ValueError, TypeError, KeyError) as error:
            reason = " ".join(str(error).split())[:200]
            raise InputError(
                f"The pipeline's {type(step).__name__} refused the rows: {reason}"
            ) from error
        if self.absent_is_missing and hasattr(X, "tocoo"):
            cells, X = X.tocoo(), np.full(X.shape, np.nan)
            X[cells.row, cells.col] = cells.data
        return X


def unwrap(model: Any) -> tuple[Any, list[Any]]:
    """The model at the core, and the steps that rows pass on their way to it."""
    steps: list[Any] = []
    while isinstance(model, Pipeline | BaseSearchCV):
        if isinstance(model, Pipeline):
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model.steps[-1][1]
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            raise InputError(f"The {type(model).__name__} is not fitted; fit it with refit=True.")
    return model, [step for step in steps if not hasattr(step, "fit_resample")]


def attach(forest: Forest, steps: list[Any]) -> Forest:
    if not steps:
        return forest
    names = _names_after(steps) or forest.feature_names
    features = [replace(one, name=name) for one, name in zip(forest.features, names, strict=True)]
    transform = _Steps(tuple(steps), absent_is_missing=forest.source == "XGBoost")
    return replace(forest, features=tuple(features)).with_transform(transform)


def _names_after(steps: list[Any]) -> list[str] | None:
    names = None
    try:
        for step in steps:
            names = step.get_feature_names_out(names)
    except AttributeError:  # a step that cannot name its columns
        return None
    return None if names is None else list(map(str, names))
