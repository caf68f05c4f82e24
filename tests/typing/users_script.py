"""What a user's type checker must see. ``.ci/run`` runs mypy on it beside an installed wheel."""

from typing import assert_type

import pyrf_structure as prs

forest = prs.fit_forest(*prs.datasets.load_iris())
distances = prs.compare(forest)
assert_type(distances, prs.Dissimilarities)
assert_type(prs.analyze(forest).verdict.n_clusters, int)

# mypy fails on any of these that it does not flag.
prs.compare(forest, backend=3)  # type: ignore[arg-type]
prs.compare(forest, bakend="r")  # type: ignore[call-arg]
prs.plot.dendrogram(distances)  # type: ignore[arg-type]
prs.compair(forest)  # type: ignore[attr-defined]
