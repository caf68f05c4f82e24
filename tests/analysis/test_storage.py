import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import FIXTURES, assert_same_forest

import pyrf_structure as prs
from pyrf_structure._support.files import write_csv
from pyrf_structure.storage import archive

VERSION_1 = FIXTURES / "analysis_v1.npz"
X, Y = prs.datasets.load_birth_weight()


def assert_same(first, second):
    if isinstance(first, prs.Forest):
        assert_same_forest(first, second)
    if dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            if field.name not in ("trees", "_r_model"):
                assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    elif isinstance(first, Mapping):
        assert list(first) == list(second)
        for key in first:
            assert_same(first[key], second[key])
    else:
        np.testing.assert_equal(first, second)


def test_everything_comes_back(tmp_path):
    forest = prs.fit_forest(X, Y, engine="sklearn", n_trees=14)
    analysis = prs.analyze(forest, X, Y, backend="python", n_clusters="auto")
    for result in (analysis, forest, analysis.dissimilarities, analysis.clustering):
        prs.save(result, tmp_path / "saved")
        assert_same(result, prs.load(tmp_path / "saved"))
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_format_version_1_opens_whole(tmp_path):
    """Never rewrite this fixture: it stands for the files that users have."""
    analysis = prs.load(VERSION_1)
    expected = pd.read_csv(FIXTURES / "analysis_v1.csv")
    pd.testing.assert_frame_equal(analysis.to_frame()[list(expected)], expected)
    assert analysis.forest.features[2].levels == ("black", "other", "white")
    again = prs.compare(analysis.forest, backend="python")
    assert_array_equal(analysis.dissimilarities.matrix(), again.matrix())
    scores = analysis.evaluation.representatives.set_index("method")["score"]
    for method, forest in (
        ("forest", analysis.forest),
        ("refitted_trees", analysis.evaluation.refitted),
    ):
        assert np.mean(forest.predict(X[::4]) == Y[::4]) == scores[method]
    assert (analysis.provenance["seed"], analysis.provenance["backend"]) == (0, "r")
    prs.write_report(analysis, tmp_path / "report.html")
    assert "held-out rows" in (tmp_path / "report.html").read_text()


def test_a_newer_file_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(archive, "FORMAT_VERSION", 2)
        prs.save(prs.load(VERSION_1), tmp_path / "new.npz")
    with pytest.raises(prs.InputError, match=r"version 2.*upgrade"):
        prs.load(tmp_path / "new.npz")


@given(seed=st.integers(0, 2**32), damage=st.sampled_from(["cut", "bytes", "array", "absent"]))
def test_damage_is_refused_or_harmless(tmp_path_factory, seed, damage):
    path, rng = tmp_path_factory.mktemp("damaged") / "file.npz", np.random.default_rng(seed)
    data, arrays = bytearray(VERSION_1.read_bytes()), dict(np.load(VERSION_1))
    place, name = rng.integers(len(data)), rng.choice(list(arrays))
    if damage in ("cut", "bytes"):
        data[place] ^= 1 << rng.integers(8)
        path.write_bytes(data[:place] if damage == "cut" else data)
    else:
        spoiled = {name: np.append(arrays[name], 1)} if damage == "array" else {}
        np.savez(path, **{key: arrays[key] for key in arrays if key != name} | spoiled)
    try:
        loaded = prs.load(path)
    except prs.InputError:
        return
    assert_same(loaded, prs.load(VERSION_1))  # the bit was in a zip header's spare fields


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    (tmp_path / "saved.npz").write_text("earlier")
    forest = dataclasses.replace(prs.load(VERSION_1).forest, options={"odd": object()})
    with pytest.raises(prs.InputError, match="Cannot save"):
        prs.save(forest, tmp_path / "saved.npz")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_pipelines_steps_are_given_back_after_loading(tmp_path):
    rows = X.drop(columns="race")
    model = make_pipeline(StandardScaler(), RandomForestClassifier(3)).fit(rows, Y)
    with pytest.warns(prs.DataWarning, match="not saved"):
        prs.save(prs.read_forest(model), tmp_path / "forest.npz")
    forest = prs.load(tmp_path / "forest.npz")
    with pytest.raises(prs.InputError, match="with_transform"):
        forest.predict(rows)
    assert_array_equal(
        forest.with_transform(model[:-1].transform).predict(rows), model.predict(rows)
    )


def test_names_do_not_become_spreadsheet_formulas(tmp_path):
    write_csv(pd.DataFrame({"=a": ["=1+1", "@x", "ok"], "n": [-1, 2, 3]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=a,n\n'=1+1,-1\n'@x,2\nok,3\n"
