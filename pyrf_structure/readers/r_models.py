"""R's models, live or in files, bare or inside caret, parsnip and workflows."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyrf_structure._support.cautions import warn
from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest import Forest
from pyrf_structure.forest.witness import Witness
from pyrf_structure.r import objects
from pyrf_structure.r.values import RValue, parse
from pyrf_structure.readers import caret, random_forest, ranger, tidymodels
from pyrf_structure.readers.hints import Hints
from pyrf_structure.readers.r_live_witness import LiveWitness
from pyrf_structure.readers.r_other_objects import describe_other
from pyrf_structure.readers.r_training_witness import TrainingWitness
from pyrf_structure.readers.r_wrappers import Wrapper

# Each wrapper's class, the way to the forest inside it, and its reader.
_WRAPPERS: dict[str, tuple[tuple[str, ...], Callable[[RValue], Wrapper]]] = {
    "train": (("finalModel",), caret.unwrap),
    "model_fit": (("fit",), tidymodels.unwrap_fit),
    "workflow": (("fit", "fit", "fit"), tidymodels.unwrap_workflow),
}
_FORESTS = {"randomForest", "ranger"}
_MODELS = {*_FORESTS, *_WRAPPERS}
_PLAIN_CLASSES = {*_MODELS, "randomForest.formula", "train.recipe"}


def read_live(model: Any, hints: Hints) -> Forest:
    outer, _ = parse(objects.serialize(model), "The R object")
    if not outer.classes and outer["forest"]:
        raise InputError(
            "The R forest has lost its class; fit it with rpy2's NumPy and pandas converters off, "
            "since they strip it."
        )
    return _read(outer, "The R object is", hints, lambda: model, is_live=True)


def read_file(path: Path, hints: Hints) -> Forest:
    data = path.read_bytes()
    saved, is_workspace = parse(data, path)
    if not is_workspace:
        return _read(saved, f"{path} holds", hints, lambda: objects.restore(data, None))
    name = _choose_variable(path, saved, hints.variable)
    return _read(saved[name], f"{name!r} in {path} is", hints, lambda: objects.restore(data, name))


def _choose_variable(path: Path, workspace: RValue, variable: str | None) -> str:
    names = list(workspace.fields)
    models = [name for name in names if _MODELS & set(workspace[name].classes)]
    if variable in names:
        return variable
    if variable is None and len(models or names) == 1:
        return (models or names)[0]
    if not models:
        raise InputError(
            f"{path} holds {quoted(names) or 'nothing'} but no randomForest or ranger model; "
            "save one."
        )
    raise InputError(
        f"{path} holds the models {quoted(models)}; choose one with variable= (--variable)."
    )


def _read(
    outer: RValue, subject: str, hints: Hints, in_r: Callable[[], Any], is_live: bool = False
) -> Forest:
    path, unwrap = next(
        (_WRAPPERS[name] for name in outer.classes if name in _WRAPPERS), ((), None)
    )
    model = _forest_inside(outer, path, subject)
    wrapper = unwrap(outer) if unwrap else Wrapper()
    if "randomForest" in model.classes:
        live = objects.descend(in_r(), path) if is_live else None
        bare = random_forest.read(model, hints, wrapper.inner, live)
        bare = replace(bare, _r_model=lambda: objects.descend(in_r(), path))
        out_of_bag, table = random_forest.out_of_bag(model), random_forest.columns(model)
    else:
        bare = ranger.read(model, hints, wrapper.inner)
        out_of_bag, table = ranger.out_of_bag(model), {}
    forest = _noting_subclasses(wrapper.restate(bare), [outer, model])
    witnesses: list[Witness] = []
    if is_live:
        witnesses.append(LiveWitness(in_r(), forest, wrapper.table if unwrap else table))
    if out_of_bag is not None:
        witnesses.append(TrainingWitness(out_of_bag, forest, wrapper.training_rows, hints))
    return replace(forest, _witnesses=tuple(witnesses))


def _forest_inside(outer: RValue, path: tuple[str, ...], subject: str) -> RValue:
    model = outer
    for name in path:
        model = model[name]
    if _FORESTS & set(model.classes):
        return model
    if not path:
        raise InputError(f"{subject} {describe_other(outer, _MODELS)}.")
    wrapper = next(name for name in outer.classes if name in _WRAPPERS)
    if not model or "try-error" in model.classes:
        raise InputError(f"The R {wrapper} object is not fitted; fit it first.")
    raise InputError(
        f"{subject} a {wrapper} around a model of class {quoted(model.classes or ['none'])}; "
        "fit it with randomForest or ranger."
    )


def _noting_subclasses(forest: Forest, layers: list[RValue]) -> Forest:
    """A class before the known ones, such as quantregForest, may have a predict of its own."""
    leading = dict.fromkeys(layer.classes[0] for layer in layers)
    # parsnip marks a fit with its engine's class, and butcher marks what it has slimmed.
    unknown = [
        name
        for name in leading
        if name not in _PLAIN_CLASSES and not name.startswith(("_", "butchered_"))
    ]
    if not unknown:
        return forest
    caution = warn(
        f"The model has the class {quoted(unknown)}, whose own predict, if it has one, is not run; "
        f"predictions here are those of a plain {forest.source}."
    )
    return replace(forest, notes=(*forest.notes, caution))
