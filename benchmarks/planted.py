"""Tables whose signal is known: steps, smooth curves, products and corners, or nothing."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

SIGNALS = ("steps", "curves", "product", "corner", "everything", "noise")
ADDITIVE = ("steps", "curves")
N_VARIABLES = 12
RANGE = 2  # variables are uniform from -1 to 1

_CURVES = (
    lambda x: 1.5 * x,
    lambda x: np.sin(np.pi * x),
    lambda x: 2.5 * x**2,
    lambda x: np.exp(1.2 * x),
)
_NOISE_IN_VALUES = 0.7
_LOG_ODDS_A_UNIT = 2


@dataclass
class Planted:
    X: pd.DataFrame
    y: np.ndarray
    variables: set[str] = field(default_factory=set)
    pairs: set[frozenset[str]] = field(default_factory=set)
    steps: dict[str, float] = field(default_factory=dict)
    smooth: set[str] = field(default_factory=set)


def plant(
    rng: np.random.Generator, n_rows: int, signal: str, task: str, correlation: float = 0
) -> Planted:
    """The last variable is the row number. With a correlation, every two others have it."""
    shared, apart = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, N_VARIABLES - 1))
    uniform = 2 * ndtr(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * apart) - 1
    X = pd.DataFrame(uniform).add_prefix("x")
    free = list(rng.permutation(X.columns))
    table = Planted(X.assign(row=range(n_rows)), np.zeros(n_rows))
    parts = {
        "steps": [_step] * 3,
        "curves": [_curve] * 3,
        "product": [_product, _curve],
        "corner": [_corner, _step],
        "everything": [_step, _step, _curve, _product, _corner],
        "noise": [],
    }
    total = sum((part(table, free, rng) for part in parts[signal]), np.zeros(n_rows))
    table.variables = set(X.columns) - set(free)
    if task == "values":
        table.y = total + rng.normal(scale=_NOISE_IN_VALUES, size=n_rows)
    elif task == "12 classes":  # each answers to the total in its own degree
        log_odds = np.outer(_LOG_ODDS_A_UNIT * (total - total.mean()), np.linspace(-1, 1, 12))
        table.y = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1).astype(str)
    else:
        table.y = rng.random(n_rows) < expit(_LOG_ODDS_A_UNIT * (total - total.mean()))
    return table


def _step(table: Planted, free: list[str], rng: np.random.Generator) -> np.ndarray:
    name = free.pop()
    table.steps[name] = rng.uniform(-0.6, 0.6)
    size = rng.choice([-1, 1]) * rng.uniform(1, 2)
    return size * (table.X[name].to_numpy() > table.steps[name])


def _curve(table: Planted, free: list[str], rng: np.random.Generator) -> np.ndarray:
    table.smooth.add(name := free.pop())
    return _CURVES[rng.integers(len(_CURVES))](table.X[name].to_numpy())


def _product(table: Planted, free: list[str], rng: np.random.Generator) -> np.ndarray:
    """Neither variable has an effect on average."""
    first, second = free.pop(), free.pop()
    table.pairs.add(frozenset((first, second)))
    table.smooth |= {first, second}
    return rng.uniform(2, 3) * (table.X[first] * table.X[second]).to_numpy()


def _corner(table: Planted, free: list[str], rng: np.random.Generator) -> np.ndarray:
    first, second = free.pop(), free.pop()
    table.pairs.add(frozenset((first, second)))
    table.steps |= {first: rng.uniform(-0.3, 0.3), second: rng.uniform(-0.3, 0.3)}
    is_inside = (table.X[first] > table.steps[first]) & (table.X[second] > table.steps[second])
    return rng.uniform(2, 3) * is_inside.to_numpy()
