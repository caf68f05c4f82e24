"""Replace 100 trees by a few, and see on held-out houses what that costs."""

import warnings

from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import pyrf_structure as prs

warnings.simplefilter("ignore", prs.DataWarning)  # a few test houses have unseen categories
X_train, X_test, y_train, y_test = train_test_split(*prs.datasets.load_ames(), random_state=0)
forest = prs.fit_forest(X_train, y_train, engine="sklearn")

models = {
    "forest": forest,
    "first three": forest.subset([0, 1, 2]),
    "refitted": prs.select_trees(forest, X_train, n_trees=3, refit=True),
    "fidelity 0.99": prs.select_trees(forest, X_train, fidelity=0.99, refit=True),
}
for name, model in models.items():
    error = root_mean_squared_error(y_test, model.predict(X_test))
    fidelity = prs.fidelity(model, forest, X_test)
    print(f"{name:<14} {len(model):>3} trees   RMSE {error:,.0f}   fidelity {fidelity:.3f}")

prs.save(models["refitted"], "small_forest.npz")
