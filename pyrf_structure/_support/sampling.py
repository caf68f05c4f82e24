"""Seeded samples that bound the cost of work on large inputs."""

from numbers import Real

import numpy as np

from pyrf_structure._support.arrays import Ints
from pyrf_structure.errors import InputError


def sample_indices(n_items: int, most: int, seed: int | np.random.Generator) -> Ints:
    """All indices, or ``most`` random ones; in increasing order."""
    if n_items <= most:
        return np.arange(n_items)
    return np.sort(np.random.default_rng(seed).choice(n_items, most, replace=False))


def hold_out(n_items: int, n_held: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The indices that stay, and ``n_held`` random others; each in increasing order."""
    order = rng.permutation(n_items)
    return np.sort(order[n_held:]), np.sort(order[:n_held])


def count_test_rows(n_rows: int, test_size: float) -> int:
    if not isinstance(test_size, Real) or not 0 < test_size < 1:
        raise InputError(f"The share of test rows is {test_size!r}; give one between 0 and 1.")
    n_test = int(np.ceil(n_rows * test_size))
    if n_rows - n_test < 2:
        raise InputError(f"Holding out {n_test} of {n_rows} rows leaves too few to train on.")
    return n_test
