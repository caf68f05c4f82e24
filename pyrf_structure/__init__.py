"""See the structure inside a random forest.

Names load on first use, so that importing the package starts neither R, numba nor matplotlib.
"""

import sys
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "analysis": ["Analysis", "analyze"],
    "clustering": [
        "Clustering",
        "Verdict",
        "assess_clusters",
        "cluster",
        "cluster_drivers",
        "profile_clusters",
        "t_tests",
    ],
    "comparisons": [
        "COMPARISONS",
        "THESIS_COMPARISONS",
        "Dissimilarities",
        "compare",
        "find_duplicates",
    ],
    "cross_checking": ["cross_check"],
    "errors": ["DataWarning", "DependencyError", "InputError", "PyrfError"],
    "experiments": ["repeated_splits"],
    "fitting": ["fit_forest"],
    "forest": ["Feature", "Forest", "Tree", "merge_forests"],
    "readers": ["read_forest"],
    "report": ["write_report"],
    "representatives": [
        "fidelity",
        "score_by_size",
        "select_trees",
        "split_gains",
        "summary_tree",
        "tree_rules",
    ],
    "storage": ["load", "save"],
    "tables": ["read_table"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
_SUBMODULES = ["datasets", "experiments", "plot", "synthetic"]
_LOADS = {"experiments": "sklearn", "plot": "matplotlib", "report": "matplotlib"}

__all__ = [*_MODULE_OF, *_SUBMODULES]


def _make_room_for(module: str) -> None:
    from pyrf_structure._support.libraries import make_room, require_room

    make_room()
    if module in _LOADS and f"{__name__}.{module}" not in sys.modules:
        require_room(_LOADS[module])


def __getattr__(name: str) -> Any:
    if name in __all__ and name not in _EXPORTS["errors"]:
        _make_room_for(_MODULE_OF.get(name, name))
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
