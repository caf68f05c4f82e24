"""The package's own errors. Each message is one line that names the cause and the remedy."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral


class PyrfError(Exception):
    """Base of every error that the package raises on purpose.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> try:
    ...     prs.read_forest("absent.rds")
    ... except prs.PyrfError as error:
    ...     print(error)
    There is no file absent.rds; check the path.
    """


class InputError(PyrfError, ValueError):
    """A table, model, file or argument cannot be used.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> try:
    ...     prs.read_table("absent.csv")
    ... except prs.InputError as error:
    ...     print(error)
    There is no file absent.csv; check the path.
    """


class DependencyError(PyrfError, RuntimeError):
    """R, an R package or an optional Python package is missing or broken.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> try:
    ...     forest = prs.fit_forest(*prs.datasets.load_iris(), engine="r", n_trees=5)
    ... except prs.DependencyError:  # whose message says what to install
    ...     forest = prs.fit_forest(*prs.datasets.load_iris(), engine="sklearn", n_trees=5)
    >>> len(forest)
    5
    """


class DataWarning(UserWarning):
    """The work goes on, but something in the data may mislead.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> import warnings
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", prs.DataWarning)
    ...     forest = prs.fit_forest(X, y.shift(), engine="sklearn", n_trees=5)
    >>> print(caught[0].message)
    Left out 1 of 150 rows, whose target is missing.
    """


def quoted(values: Iterable[object], limit: int = 6) -> str:
    """List the first few values for a message."""
    names = [repr(str(value)) for value in values]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {quoted(choices, len(choices))}.")


def check_count(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} is {value!r}; give a whole number of at least {minimum}.")
    return int(value)


def refuse_targets(value: object, right_call: str) -> None:
    """For the argument that stands where other functions take ``y``."""
    if isinstance(value, Collection) and not isinstance(value, str):
        raise InputError(f"This learns from the forest, not from y; call {right_call}.")


def check_seed(seed: object) -> int:
    """Accept the seeds that both R and NumPy take."""
    value = check_count("seed", seed, minimum=0)
    if value >= 2**31:
        raise InputError(f"seed is {value}; give a number below {2**31}.")
    return value


def check_columns(name: str, wanted: str | Iterable[str], columns: Iterable[object]) -> list[str]:
    """One or several column names as a list, all of them present."""
    names = [wanted] if isinstance(wanted, str) else list(map(str, wanted))
    known = list(map(str, columns))
    for column in names:
        if column not in known:
            near = get_close_matches(column, known, n=1)
            remedy = f"did you mean {near[0]!r}?" if near else f"its columns are {quoted(known)}."
            raise InputError(f"The table has no column {column!r} (given as {name}); {remedy}")
    return names
