"""Write a report on a scikit-learn model that you already have. This needs no R."""

from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import pyrf_structure as prs

X, y = load_wine(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = RandomForestClassifier(random_state=0).fit(X_train, y_train)

analysis = prs.analyze(model, X_train, y_train, X_test=X_test, y_test=y_test)
print(analysis)
prs.write_report(analysis, "wine.html")
