"""Did what makes an Ames house dear change with the crash of 2008?"""

import pyrf_structure as prs

X, price = prs.datasets.load_ames()
is_later = X.pop("Yr.Sold") >= 2008
is_spare = X.index % 3 == 0  # sales that neither forest sees

before, after = (
    prs.fit_forest(X[rows & ~is_spare], price[rows & ~is_spare], engine="sklearn")
    for rows in (~is_later, is_later)
)
change = prs.compare_forests(before, after, X[is_spare], price[is_spare])
print(change)
prs.write_report(change, "two_forests.html")
