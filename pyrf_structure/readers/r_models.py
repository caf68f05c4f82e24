"""R's models, live or in files, bare or inside caret, parsnip and workflows."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest import Forest
from pyrf_structure.r import objects
from pyrf_structure.readers import caret, random_forest, ranger
from pyrf_structure.readers.hints import Hints
from pyrf_structure.readers.r_values import RValue, parse

_WAY_IN = {"train": ("finalModel",), "model_fit": ("fit",), "workflow": ("fit", "fit", "fit")}
_MODELS = {"randomForest", "ranger", *_WAY_IN}


def read_live(model: Any, hints: Hints) -> Forest:
    return _read(parse(objects.serialize(model)), hints, lambda: model, is_live=True)


def read_file(path: Path, hints: Hints, variable: str | None) -> Forest:
    data = path.read_bytes()
    saved = parse(data)
    if saved.kind != "LIST":  # which is what save() writes
        return _read(saved, hints, lambda: objects.restore(data, None))
    models = [name for name, value in saved.fields.items() if _MODELS & set(value.classes)]
    if not models:
        raise InputError(
            f"{path} holds {quoted(saved.fields)} but no randomForest or ranger model; save one."
        )
    if variable not in models and (variable is not None or len(models) > 1):
        raise InputError(
            f"{path} holds the models {quoted(models)}; choose one with variable= (--variable)."
        )
    name = variable or models[0]
    return _read(saved[name], hints, lambda: objects.restore(data, name))


def _read(outer: RValue, hints: Hints, in_r: Callable[[], Any], is_live: bool = False) -> Forest:
    path = next((_WAY_IN[name] for name in outer.classes if name in _WAY_IN), ())
    model = outer
    for name in path:
        model = model[name]
    if path and not model:
        raise InputError(f"The R {outer.classes[0]} object is not fitted; fit it first.")
    levels = _levels_kept_by(outer) | dict(hints.levels)
    if "randomForest" in model.classes:
        live = objects.descend(in_r(), path) if is_live else None
        forest = random_forest.read(model, replace(hints, levels=levels), live)
        forest = replace(forest, _r_model=lambda: objects.descend(in_r(), path))
    elif "ranger" in model.classes:
        forest = ranger.read(model, replace(hints, levels=levels))
    else:
        raise InputError(
            f"The R object is of class {quoted(model.classes or ['none'])}; give a randomForest or "
            "ranger model. Through rpy2, fit it with the NumPy and pandas converters off, "
            "since they strip the class."
        )
    if "train" in outer.classes:
        return caret.undo_preprocessing(forest, outer)
    has_steps = outer["pre"]["actions"]["recipe"]["recipe"]["steps"].items()
    return replace(forest, needs_transform=True) if has_steps else forest


def _levels_kept_by(wrapper: RValue) -> dict[str, tuple[str, ...]]:
    """Wrappers keep the factor levels that the models inside them lose."""
    found = {name: value.texts() for name, value in wrapper["preproc"]["xlevels"].fields.items()}
    for frame in (wrapper["trainingData"], wrapper["pre"]["mold"]["predictors"]):
        found |= {name: value.attribute("levels").texts() for name, value in frame.fields.items()}
    return {name: tuple(levels) for name, levels in found.items() if levels}
