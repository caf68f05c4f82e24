"""Running exported models where users run them."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from support import run_r

TOLERANCE = {"rtol": 1e-12, "atol": 1e-12}


def as_table(X):
    if isinstance(X, pd.DataFrame):
        return X.astype(dict.fromkeys(X.select_dtypes("category"), object)).infer_objects()
    return pd.DataFrame(X).add_prefix("x")


def in_sqlite(expression, table):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("cases", database, index=False)
        return [row[0] for row in database.execute(f"SELECT {expression} FROM cases")]


def in_duckdb(expression, table):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("cases", table.assign(place=range(len(table))))
        query = f"SELECT {expression} FROM cases ORDER BY place"
        return [row[0] for row in database.execute(query).fetchall()]


def in_onnx(model, table):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    columns = {}
    for given in session.get_inputs():
        column = table[given.name]
        if given.type == "tensor(string)":
            labels = column.convert_dtypes().astype("string")
            columns[given.name] = labels.fillna("").to_numpy(object)
        elif column.dtype.kind == "M":
            columns[given.name] = ((column - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        else:
            columns[given.name] = column.to_numpy(float)
    return session.run(None, columns)


def _as_r(column):
    """Numbers in hexadecimal and text as bytes, so that R holds exactly what Python does."""
    if column.dtype.kind == "M":
        return f"as.Date({_as_r(column.dt.strftime('%Y-%m-%d'))})"
    if column.dtype.kind == "b":
        cells = [str(cell).upper() for cell in column]
    elif column.dtype.kind in "iuf":
        cells = ["NA" if np.isnan(cell) else cell.hex() for cell in column.astype(float)]
    else:
        cells = [
            "NA" if pd.isna(cell) else f"intToUtf8(c({', '.join(str(ord(c)) for c in str(cell))}))"
            for cell in column
        ]
    return "c({})".format(",\n".join(cells))


def in_r(jobs, folder):
    """For each source and table, the function's result as text; all in one run of R."""
    lines = []
    for number, (source, table) in enumerate(jobs):
        (folder / f"{number}.R").write_text(source, encoding="ascii")
        columns = ", ".join(_as_r(column) for _, column in table.items())
        names = _as_r(pd.Series(table.columns))
        (folder / f"{number}_data.R").write_text(f"setNames(list2DF(list({columns})), {names})")
        lines.append(f'run("{folder}/{number}")')
    run_r(
        """run <- function(stem) {
          model <- source(paste0(stem, ".R"))$value
          said <- tryCatch(model(source(paste0(stem, "_data.R"))$value), error = conditionMessage)
          text <- if (is.numeric(said)) sprintf("%.17g", said) else as.character(said)
          writeLines(enc2utf8(text), paste0(stem, ".txt"), useBytes = TRUE)
        }\n"""
        + "\n".join(lines)
    )
    return [(folder / f"{k}.txt").read_text("utf-8").splitlines() for k in range(len(jobs))]


def questions(model, X):
    """The arguments of an export, each with the answer that it must give."""
    if model.classes is None:
        return [({}, model.predict(X))]
    shares = model.predict_proba(X)
    return [
        ({"output": "probability"}, shares[:, -1]),
        ({"of_class": model.classes[0]}, shares[:, 0]),
        ({"output": "prediction"}, model.predict(X)),
    ]


def assert_answers(said, expected):
    if expected.dtype.kind == "f":
        assert_allclose(np.array(said, dtype=float), expected, **TOLERANCE)
    elif expected.dtype.kind == "b":
        assert [str(one).upper() in ("1", "TRUE") for one in said] == expected.tolist()
    else:
        assert list(map(str, said)) == list(map(str, expected))


def assert_sql_and_onnx_predict(model, X):
    table = as_table(X)
    for arguments, expected in questions(model, X):
        expression = model.to_sql(**arguments)
        assert_answers(in_sqlite(expression, table), expected)
        assert_answers(in_duckdb(expression, table), expected)
    prediction, *shares = in_onnx(model.to_onnx(), table)
    if model.classes is None:
        assert_allclose(prediction, model.predict(X), **TOLERANCE)
    else:
        assert_array_equal(prediction, model.predict(X))
        assert_allclose(shares[0], model.predict_proba(X), **TOLERANCE)


def assert_r_predicts(models_with_rows, folder):
    asked = [
        (model.to_r(**arguments), as_table(X), expected)
        for model, X in models_with_rows
        for arguments, expected in questions(model, X)
    ]
    assert asked
    for said, (*_, expected) in zip(in_r([job[:2] for job in asked], folder), asked, strict=True):
        assert_answers(said, expected)
