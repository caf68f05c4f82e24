"""Telling what a model or file is, and handing it to its reader."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pyrf_structure._support.optional import import_optional
from pyrf_structure.errors import InputError, PyrfError, quoted
from pyrf_structure.forest import Forest
from pyrf_structure.r.objects import is_r_object
from pyrf_structure.readers import gettree, lightgbm, r_models, xgboost
from pyrf_structure.readers.hints import Hints, apply_hints, read_hints

_R_SUFFIXES = (".rds", ".rdata", ".rda")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav")
_SUFFIXES = (*_R_SUFFIXES, ".skops", ".json", ".ubj", ".txt", ".csv", *_PICKLE_SUFFIXES)

# Types that skops asks about, and that hold no code of the file's own.
_TRUSTED_BY_US = (
    "numpy.dtype",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.metrics._classification.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._regression.",
    "sklearn.metrics._scorer.",
    "sklearn.model_selection._split.",
    "sklearn.tree._tree.Tree",
)


def read_forest(
    model: Any,
    *,
    allow_pickle: bool = False,
    feature_names: Iterable[str] | None = None,
    classes: Iterable[Any] | None = None,
    levels: Mapping[str, Iterable[Any]] | None = None,
    variable: str | None = None,
) -> Forest:
    """Read a fitted model, or a model file, as a Forest. R's files need no R.

    Parameters
    ----------
    model
        From randomForest, ranger, scikit-learn, XGBoost or LightGBM, bare or in its usual
        wrappers; or the path of one, or of a stacked ``getTree`` table.
    allow_pickle
        Load a pickle or joblib file, which **runs any code in it**.
    feature_names, classes
        Names for a model that keeps none, in training order.
    levels
        Each categorical variable's categories in training order, where the model lacks them.
    variable
        Which model to take from an ``.RData`` file that holds several.

    Examples
    --------
    >>> read_forest("forest.rds", levels={"size": ["S", "M", "L"]})  # doctest: +SKIP
    """
    hints = read_hints(feature_names, classes, levels)
    is_path = isinstance(model, str | os.PathLike)
    try:
        forest = (
            _read_file(Path(model), hints, allow_pickle, variable)
            if is_path
            else _read_object(model, hints)
        )
    except (PyrfError, MemoryError):
        raise
    except Exception as error:  # a damaged model can fail anywhere in its parser or in ours
        what = f"{model} is cut short, damaged or" if is_path else "The model is damaged or"
        reason = " ".join(f"{type(error).__name__} {error}".split())[:100]
        raise InputError(
            f"{what} of a kind that cannot be read ({reason}); save it again."
        ) from error
    return apply_hints(forest, hints)


def _read_object(model: Any, hints: Hints) -> Forest:
    if isinstance(model, Forest):
        return model
    if is_r_object(model):
        return r_models.read_live(model, hints)
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "xgboost" in libraries:
        return xgboost.read_model(model)
    if "lightgbm" in libraries:
        return lightgbm.read_model(model)
    if "pandas" in libraries and "status" in getattr(model, "columns", ()):
        return gettree.read_frame(model, hints)
    if "sklearn" in libraries or isinstance(model, list | tuple):
        from pyrf_structure.readers import pipelines, scikit_learn

        inner, steps = pipelines.unwrap(model)
        if inner is model:
            return scikit_learn.read_model(model)
        return pipelines.attach(_read_object(inner, Hints()), steps)
    raise InputError(
        f"A {type(model).__name__} is not a model that can be read; give a fitted forest from "
        "randomForest, ranger, scikit-learn, XGBoost or LightGBM, or the path of one."
    )


def _read_file(path: Path, hints: Hints, allow_pickle: bool, variable: str | None) -> Forest:
    suffix = (path.suffix or path.name).lower()  # R names a workspace just ".RData"
    if not path.is_file():
        raise InputError(f"There is no file {path}; check the path.")
    if suffix in _R_SUFFIXES:
        return r_models.read_file(path, hints, variable)
    if suffix in (".json", ".ubj"):
        return xgboost.read_file(path)
    if suffix == ".txt":
        return lightgbm.read_text(path.read_text(encoding="utf-8"))
    if suffix == ".csv":
        return gettree.read_file(path, hints)
    if suffix == ".skops":
        return _read_object(_load_skops(path, allow_pickle), hints)
    if suffix == ".npz":
        raise InputError(f"{path} looks like saved results; open it with pyrf_structure.load.")
    if allow_pickle:
        import joblib

        return _read_object(joblib.load(path), hints)
    if suffix in _PICKLE_SUFFIXES:
        raise InputError(
            f"{path} is a pickle, and loading one runs any code in it; if you trust it, pass "
            "allow_pickle=True (--allow-pickle), or else save the model with skops."
        )
    raise InputError(f"The kind of {path} is unknown; name it {quoted(_SUFFIXES, len(_SUFFIXES))}.")


def _load_skops(path: Path, allow_code: bool) -> Any:
    skops = import_optional("skops.io", "skops", "Reading a .skops file")
    types = skops.get_untrusted_types(file=path)
    if not allow_code and (odd := [name for name in types if not name.startswith(_TRUSTED_BY_US)]):
        raise InputError(
            f"{path} needs {quoted(odd)}, and loading those may run code; if you trust the file, "
            "pass allow_pickle=True (--allow-pickle)."
        )
    return skops.load(path, trusted=types)
