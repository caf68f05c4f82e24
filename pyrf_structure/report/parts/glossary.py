"""Each comparison in a line."""

COMPARISONS = {
    "combined": "all comparisons of this analysis, each scaled and then added up",
    "kendall_colijn": "how differently two trees arrange the chains of three splits that both have",
    "symmetric_difference": "how many chains of three splits only one of two trees has",
    "max_depth": "the difference in the length of the longest branch",
    "min_variable_depth": "how differently near the top each variable first appears",
    "variable_count": "how differently often each variable is split on",
    "balance": "the difference in how lopsided the trees are",
    "variable_use": "the share of variables that only one of two trees uses",
    "weighted_variable_use": "how differently variables are used, with early splits counting most",
    "partition": "the share of pairs of rows that end in one leaf in only one of two trees",
    "prediction": "how differently two trees predict the same rows",
    "split_paths": "the share of paths to a split that only one of two trees has",
    "split_points": "the share of cut points that only one of two trees has",
    "rules": "how different the conditions are that lead to each class",
}
