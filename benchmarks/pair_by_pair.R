# The thesis's procedure, which starts afresh for every pair of trees, on a few random pairs.
# Prints the two trees (from 0), the seconds taken and the five distances.
#
#   Rscript pair_by_pair.R R_SCRIPTS_FOLDER FOREST.rds N_PAIRS

Sys.setenv(RGL_USE_NULL = "TRUE")
arguments <- commandArgs(trailingOnly = TRUE)
source(file.path(arguments[1], "kendall_colijn.R"))
rf <- readRDS(arguments[2])
for (package in c("randomForest", "treespace")) invisible(suppressMessages(loadNamespace(package)))

describe <- function(k) {
  table <- randomForest::getTree(rf, k)
  depth <- integer(nrow(table))
  for (node in which(table[, 1] > 0)) depth[table[node, 1:2]] <- depth[node] + 1
  variables <- seq_len(nrow(rf$importance))
  list(
    mrci = mrci_depths(table),
    labels = unique(apply(label_triples(table), 1, paste, collapse = " ")),
    depth = max(depth),
    least = vapply(variables, function(v) min(depth[table[, 3] == v], max(depth) + 1), 0),
    counts = tabulate(table[, 3], length(variables))
  )
}

set.seed(1)
for (repetition in seq_len(as.integer(arguments[3]))) {
  pair <- sample(rf$ntree, 2)
  seconds <- system.time({
    a <- describe(pair[1])
    b <- describe(pair[2])
    distances <- c(
      pair_distance(a$mrci, b$mrci)[1],
      length(setdiff(a$labels, b$labels)) + length(setdiff(b$labels, a$labels)),
      abs(a$depth - b$depth),
      sqrt(sum((a$least - b$least)^2)),
      sqrt(sum((a$counts - b$counts)^2))
    )
  })[["elapsed"]]
  cat(pair - 1, seconds, sprintf("%.17g", distances), "\n")
}
