"""Seeded samples that bound the cost of work on large inputs."""

import numpy as np

from pyrf_structure._support.arrays import Ints


def sample_indices(n_items: int, most: int, seed: int | np.random.Generator) -> Ints:
    """All indices, or ``most`` random ones; in increasing order."""
    if n_items <= most:
        return np.arange(n_items)
    return np.sort(np.random.default_rng(seed).choice(n_items, most, replace=False))


def hold_out(n_items: int, n_held: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The indices that stay, and ``n_held`` random others; each in increasing order."""
    order = rng.permutation(n_items)
    return np.sort(order[n_held:]), np.sort(order[:n_held])
