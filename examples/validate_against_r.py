"""Take a model fitted by your own R code, and have R confirm each step that Python takes."""

import sys

from rpy2 import robjects

import pyrf_structure as prs

model = robjects.r("set.seed(1); randomForest::randomForest(mpg ~ ., mtcars, ntree = 60)")
steps = prs.cross_check(prs.read_forest(model))

print(steps.to_string(index=False))
sys.exit(int((steps["status"] == "mismatch").any()))
