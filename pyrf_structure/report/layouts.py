"""Which files of an output folder are a run's, and so give way to the next run.

A run lists its files. The first release did not, so its files are known by the names below, which
are that release's and never change.
"""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path

from pyrf_structure._support.folders import Layout

FORMATS = ("png", "svg", "pdf")
# The first release wrote none of these, so a user may have files of these names.
LATER_STEMS = (
    "variables",
    "cuts",
    "interactions",
    "effects",
    "interaction",
    "rules",
    "rule_scores",
    "model",
)

_RESULTS = ("analysis.npz", "clusters.csv", "report.html")
_LATER_RESULTS = (
    "variables.csv",
    "cuts.csv",
    "interactions.csv",
    "rules.csv",
    "rules.txt",
    "model.sql",
    "model.R",
)
_USUAL_FIGURES = ("heatmap", "dendrogram", "mds", "mds_by_cluster", "center_tree_0")
_OTHER_FIGURES = ("center_pair", "summary_tree", "score_by_size", "dendrogram_scores")
_PARTS = (
    "iris",
    "drug_use",
    "drug_use_no_leak",
    "ames",
    "birth_weight",
    "tuberculosis",
    "synthetic",
)
_SUMMARY = ("claims.csv", "summary.html")
_STUDY_TABLES = ("distances", "profiles", "importance")
_STUDY_TABLES_WITH_FIGURES = (
    "duplicates",
    "correlations",
    "t_tests",
    "score_by_clusters",
    "identifiability",
    "scores",
    "against_forest",
    "against_random_trees",
    "twenty_trees",
    "twenty_trees_clusters",
    "group_scores",
)


def _unlisted_analysis(folder: Path) -> Iterator[Path]:
    if not any((folder / name).exists() for name in _RESULTS):
        return
    yield from (folder / name for name in _RESULTS)
    figures = folder / "figures"
    for suffix in FORMATS:
        # A run writes all its figures in each of its formats; a lone heatmap.svg is the user's.
        usual = list(_drawn(figures, _USUAL_FIGURES, suffix))
        if len(usual) > len(_USUAL_FIGURES) / 2:
            yield from usual
            yield from _drawn(figures, _OTHER_FIGURES, suffix)
            yield from _numbered(figures, "center_tree", suffix)


def unlisted_study(folder: Path) -> Iterator[Path]:
    if not any((folder / name).exists() for name in _SUMMARY):
        return
    yield from (folder / name for name in _SUMMARY)
    for part in (folder / name for name in _PARTS):
        if (part / "distances.csv").exists():
            yield from _unlisted_analysis(part)
            for stem in (*_STUDY_TABLES, *_STUDY_TABLES_WITH_FIGURES):
                yield part / f"{stem}.csv"
            yield from _drawn(part / "figures", _STUDY_TABLES_WITH_FIGURES, "png")
            yield from _numbered(part / "figures", "true_tree", "png")


def _drawn(figures: Path, stems: Iterable[str], suffix: str) -> Iterator[Path]:
    return filter(_is_from_matplotlib, (figures / f"{stem}.{suffix}" for stem in stems))


def _numbered(figures: Path, stem: str, suffix: str) -> Iterator[Path]:
    """From 0 up to the first gap."""
    return takewhile(_is_from_matplotlib, (figures / f"{stem}_{k}.{suffix}" for k in count()))


def _is_from_matplotlib(path: Path) -> bool:
    return path.is_file() and b"matplotlib.org" in path.read_bytes()


ANALYSIS = Layout(
    ".analyze-files.json",
    (*_RESULTS, *_LATER_RESULTS, "figures"),
    _unlisted_analysis,
    LATER_STEMS,
)
