# R's own answers for the steps that Python takes after the comparisons.
# Distances are condensed, in the order of a "dist" object.

as_dist <- function(values) {
  size <- round((1 + sqrt(1 + 8 * length(values))) / 2)
  structure(values, Size = size, Diag = FALSE, Upper = FALSE, class = "dist")
}

cut_clusters <- function(values, k, linkage) {
  method <- if (linkage == "ward") "ward.D2" else linkage
  unname(stats::cutree(stats::hclust(as_dist(values), method), k))
}

# Distances on the two-dimensional map, which do not depend on how it is turned, and the eigenvalues.
map_distances <- function(values) {
  distances <- as_dist(values)
  map <- stats::cmdscale(distances, k = min(2, attr(distances, "Size") - 1), eig = TRUE)
  list(distances = as.numeric(stats::dist(cbind(map$points, 0))), eigenvalues = map$eig)
}

# The node, from 1, at which each row ends, for trees that R has no model of.
# sets has one row for each split on categories: whether each code, from 0, goes left.
walk_tree <- function(table, threshold, missing_left, set_row, sets, rows) {
  vapply(seq_len(nrow(rows)), function(row) {
    node <- 1L
    while (table[node, 1] > 0) {
      value <- rows[row, table[node, 3]]
      left <- if (is.na(value)) {
        missing_left[node]
      } else if (set_row[node] == 0) {
        value <= threshold[node]
      } else {
        sets[set_row[node], if (value < 0 || value >= ncol(sets)) ncol(sets) else floor(value) + 1]
      }
      node <- table[node, if (left) 1 else 2]
    }
    node
  }, 0L)
}
