"""Holding a forest's predictions to those of the library that grew it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MOST_CHECKED_ROWS = 1_000


@dataclass(frozen=True)
class ModelCheck:
    """One comparison of the forest's predictions with the library's own.

    Attributes
    ----------
    against
        Whose predictions, in words that follow "agree with", such as "the live XGBoost model".
    n_rows
        How many rows were compared; 0 when none could be.
    n_different
        On how many of them the two differ by more than rounding or a tie explains.
    max_difference
        The largest difference in a value or a class proportion.
    remark
        Why no row could be compared, or what the comparison leaves open.
    """

    against: str
    n_rows: int = 0
    n_different: int = 0
    max_difference: float = 0.0
    remark: str = ""


# Called with the forest, the user's X and y (either may be None) and a seed.
Witness = Callable[[Any, Any, Any, int], ModelCheck]
