"""All that the ``analyze`` command leaves in its folder."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from matplotlib.figure import Figure

from pyrf_structure import plot
from pyrf_structure._support.files import write_csv
from pyrf_structure._support.limits import check_memory
from pyrf_structure.analysis import Analysis
from pyrf_structure.report.page import write_report
from pyrf_structure.storage import save

_MOST_CENTERS = 8
_BYTES_FOR_FIGURES = 30_000_000


def write_results(analysis: Analysis, folder: Path, formats: Iterable[str] = ("png",)) -> None:
    write_csv(analysis.to_frame(), folder / "clusters.csv")
    save(analysis, folder / "analysis.npz")
    write_report(analysis, folder / "report.html")
    check_memory(_BYTES_FOR_FIGURES, "Drawing the figures", "use fewer trees")
    for name, figure in _figures(analysis):
        save_figure(figure, folder / "figures" / name, formats)


def save_figure(figure: Figure, stem: Path, formats: Iterable[str] = ("png",)) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    # Only the commands come here, on their one thread.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for suffix in formats:
            figure.savefig(stem.with_suffix(f".{suffix}"))
    for warning in caught:
        # matplotlib warns once for every letter that its font lacks.
        lacks_letters = "missing from font" in str(warning.message)
        remedy = "The figures' font lacks some letters; set font.family in matplotlibrc."
        warnings.warn(remedy if lacks_letters else warning.message, stacklevel=2)


def _figures(analysis: Analysis) -> Iterator[tuple[str, Figure]]:
    forest, clustering, evaluation = analysis.forest, analysis.clustering, analysis.evaluation
    centers = clustering.centers.tolist()
    yield "heatmap", plot.heatmap(analysis.dissimilarities, clustering)
    yield "dendrogram", plot.dendrogram(clustering)
    yield "mds", plot.mds(clustering)
    yield "mds_by_cluster", plot.cluster_maps(clustering)
    for cluster, center in enumerate(centers[:_MOST_CENTERS]):
        yield f"center_tree_{cluster}", plot.tree(forest, center)
    if len(centers) > 1:
        yield "center_pair", plot.tree_pair(forest, *centers[:2])
    if evaluation is None:
        return
    yield "summary_tree", plot.tree(evaluation.summary_tree)
    if evaluation.score_by_size is not None:
        yield "score_by_size", plot.score_by_size(evaluation.score_by_size)
        scores = {
            "tree_scores": evaluation.tree_scores,
            "cluster_scores": analysis.profiles["score"],
        }
        yield "dendrogram_scores", plot.dendrogram(clustering, **scores)
