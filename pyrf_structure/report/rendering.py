"""Jinja2, with every value escaped unless a template says otherwise."""

from importlib.resources import files
from numbers import Integral, Real
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from pyrf_structure._support.files import PathLike, atomic_path


def write_page(template: str, path: PathLike, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["cell"] = cell
    environment.globals["static"] = _static
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template(template).render(values)
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def cell(value: object) -> str:
    """A value as a table shows it."""
    if isinstance(value, str | bool):
        return str(value)
    if not isinstance(value, Real):
        return "\u2013" if value is None or value is pd.NA else str(value)
    number = float(value)
    if pd.isna(number):
        return "\u2013"
    if isinstance(value, Integral) or abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.3g}" if not 0.1 <= abs(number) <= 1 else f"{number:.3f}"


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")
