"""Grow a forest with R's randomForest and compare its trees with treespace, all from Python."""

import pyrf_structure as prs

X, y = prs.datasets.load_iris()
forest = prs.fit_forest(X, y, engine="r", n_trees=50, seed=1)
distances = prs.compare(forest, backend="r")
clustering = prs.cluster(distances, n_clusters=3)

print(forest, distances, clustering, sep="\n")
for center in clustering.centers:
    print(f"Centre tree {center} is getTree(rf, {center + 1})")
prs.plot.heatmap(distances, clustering).savefig("heatmap.pdf")
