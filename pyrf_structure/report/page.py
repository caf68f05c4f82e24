"""``write_report``."""

from collections.abc import Mapping
from typing import Any

from pyrf_structure._support.cautions import plain_notes
from pyrf_structure._support.files import PathLike
from pyrf_structure.analysis import Analysis
from pyrf_structure.changes import Change
from pyrf_structure.errors import InputError
from pyrf_structure.plot.style import cluster_color
from pyrf_structure.report.change import write_change_page
from pyrf_structure.report.figures import as_base64, learned_figures
from pyrf_structure.report.payload import build_payload
from pyrf_structure.report.rendering import write_page

_MOST_PROFILES = 24
_DESCRIPTIONS = {
    "variables": "The most important variables, with their intervals",
    "effects": "The prediction against each of the most important variables",
    "interaction": "The prediction over the two variables that interact most",
}
_METHODS = {
    "forest": "The whole forest",
    "center_trees": "Centre trees",
    "random_trees": "Random trees (mean of 50 draws)",
    "selected_trees": "Selected trees",
    "refitted_trees": "Trees with refitted leaves",
    "summary_tree": "Summary tree",
}


def write_report(analysis: Analysis | Change, path: PathLike) -> None:
    """Write one HTML file that works offline, with no server.

    Parameters
    ----------
    analysis : Analysis or Change
        From ``analyze``, ``compare_forests`` or ``load``.
    path : str or path
        The file to write. An earlier one is replaced only once the new one is whole.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> forest = prs.fit_forest(X, y, engine="sklearn", n_trees=20)
    >>> analysis = prs.analyze(forest, X, y, backend="python")
    >>> prs.write_report(analysis, "report.html")
    """
    from plotly.offline import get_plotlyjs

    if isinstance(analysis, Change):
        write_change_page(analysis, path)
        return
    if not isinstance(analysis, Analysis):
        raise InputError(f"Expected an Analysis but got {type(analysis).__name__}; call analyze.")
    forest, evaluation = analysis.forest, analysis.evaluation
    payload = build_payload(analysis)
    if evaluation is not None and evaluation.score_by_size is not None:
        payload["scoreBySize"] = evaluation.score_by_size.to_dict("list")
    members: dict[str, Any] = {"center_trees": analysis.clustering.centers.tolist()}
    if evaluation is not None:
        own_ids = forest.tree_ids or range(len(forest))
        members["selected_trees"] = map(own_ids.index, evaluation.selected.tree_ids or ())
        members["refitted_trees"] = map(own_ids.index, evaluation.refitted.tree_ids or ())
    write_page(
        "report.html",
        path,
        analysis=analysis,
        forest=forest,
        evaluation=evaluation,
        payload=payload,
        learned_figures=_learned_figures(analysis),
        is_trimmed=any(-2 in tree["variable"] for tree in payload["trees"]),
        profiles=analysis.profiles.nlargest(_MOST_PROFILES, "n_trees").sort_index(),
        method_names=_METHODS,
        members={method: ", ".join(map(str, trees)) for method, trees in members.items()},
        metric=forest.output.score_title,
        notes=plain_notes(forest.notes),
        provenance={name: _flat(value) for name, value in analysis.provenance.items()},
        cluster_color=cluster_color,
        plotly=get_plotlyjs(),
    )


def _flat(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        return "; ".join(map(_flat, value))
    if not isinstance(value, Mapping):
        return str(value)
    return ", ".join(
        f"{name} ({_flat(part)})" if isinstance(part, Mapping) else f"{name} {part}"
        for name, part in value.items()
        if part not in ([], "")
    )


def _learned_figures(analysis: Analysis) -> dict[str, str]:
    """PNG files in base 64, by their descriptions."""
    return {_DESCRIPTIONS[name]: as_base64(figure) for name, figure in learned_figures(analysis)}
