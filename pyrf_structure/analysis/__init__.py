"""The whole job on one forest, from distances to plain sentences."""

from pyrf_structure.analysis.analyze import analyze
from pyrf_structure.analysis.results import Analysis, Evaluation

__all__ = ["Analysis", "Evaluation", "analyze"]
