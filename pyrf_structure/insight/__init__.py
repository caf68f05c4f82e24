"""What a forest learned: what its trees share, why it predicts as it does, which rows are alike."""

from pyrf_structure.insight.consensus import consensus
from pyrf_structure.insight.contributions import Contributions, contributions
from pyrf_structure.insight.explanation import Explanation, explain
from pyrf_structure.insight.prototypes import Prototypes, prototypes
from pyrf_structure.insight.proximity import proximity
from pyrf_structure.insight.results import Consensus

__all__ = [
    "Consensus",
    "Contributions",
    "Explanation",
    "Prototypes",
    "consensus",
    "contributions",
    "explain",
    "prototypes",
    "proximity",
]
