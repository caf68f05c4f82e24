"""A user's survival outcome: how long each row was followed, and whether its event happened."""

from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest.features import as_numbers

RISK_SCORE = "the risk score"

_EVENT_CODES = "True for the event and False for censoring, or 1 and 0, or as in R 2 and 1"


def read_survival(y: Any, n_rows: int, name: str) -> Floats:
    """Shape (n_rows, 2): the time, and 1 for an event. ``y`` has the two in either order."""
    is_pair = isinstance(y, tuple) and len(y) == 2 and n_rows != 2
    table = pd.DataFrame(np.column_stack(y) if is_pair else y).infer_objects()
    if table.shape[1] != 2:
        raise InputError(
            f"For a survival forest {name} needs two columns, the time and whether the event "
            f"happened, and it has {table.shape[1]}; give such as table[['time', 'status']] "
            "(--target time,status), or scikit-survival's own array."
        )
    if len(table) != n_rows:
        raise InputError(f"{name} has {len(table)} rows and X {n_rows}; give one outcome a row.")
    remedy = f"give times as numbers, and {_EVENT_CODES}"
    columns = [as_numbers(str(label), column, remedy) for label, column in table.items()]
    events = list(map(_as_events, columns))
    if events[0] is None and events[1] is not None:
        return np.column_stack([columns[0], events[1]])
    if events[1] is None and events[0] is not None:
        return np.column_stack([columns[1], events[0]])
    if events[0] is not None:
        raise InputError(f"Both columns of {name} look like events; give the times in one.")
    values = min((np.unique(one[~np.isnan(one)]) for one in columns), key=len)
    raise InputError(
        f"Neither column of {name} says whether the event happened: the likelier one holds "
        f"{quoted([f'{value:g}' for value in values])}; give {_EVENT_CODES}."
    )


def _as_events(values: Floats) -> Floats | None:
    known = set(values[~np.isnan(values)].tolist())
    if known <= {0, 1}:
        return values
    return values - 1 if known <= {1, 2} else None
