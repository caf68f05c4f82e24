"""All that the ``analyze`` command leaves in its folder."""

from collections.abc import Iterable
from pathlib import Path

from pyrf_structure._support.files import write_csv
from pyrf_structure._support.limits import check_memory
from pyrf_structure.analysis import Analysis
from pyrf_structure.report.figures import all_figures, save_figure
from pyrf_structure.report.page import write_report
from pyrf_structure.storage import save

_BYTES_FOR_FIGURES = 30_000_000


def write_results(analysis: Analysis, folder: Path, formats: Iterable[str] = ("png",)) -> None:
    write_csv(analysis.to_frame(), folder / "clusters.csv")
    if analysis.consensus is not None:
        for name in ("variables", "cuts", "interactions"):
            write_csv(getattr(analysis.consensus, name), folder / f"{name}.csv")
    save(analysis, folder / "analysis.npz")
    write_report(analysis, folder / "report.html")
    check_memory(_BYTES_FOR_FIGURES, "Drawing the figures", "use fewer trees")
    for name, figure in all_figures(analysis):
        save_figure(figure, folder / "figures" / name, formats)
