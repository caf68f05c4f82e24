# The trees of a randomForest, as tables.
#
#   source("tree_tables.R")
#   tree_tables(randomForest::randomForest(iris[1:4], iris$Species, ntree = 20))

# One getTree table a tree: left daughter, right daughter, split var, split point, status, prediction.
tree_tables <- function(rf) {
  lapply(seq_len(rf$ntree), function(k) {
    if (rf$forest$ndbigtree[k] > 1) {
      return(randomForest::getTree(rf, k))
    }
    # getTree fails on a tree that is a single leaf, which regression forests do hold.
    columns <- c("left daughter", "right daughter", "split var", "split point", "status", "prediction")
    matrix(c(0, 0, 0, 0, -1, rf$forest$nodepred[1, k]), nrow = 1, dimnames = list(1, columns))
  })
}

# All trees in one data frame. Written with write.csv, it is a file that read_forest opens.
stacked_tree_tables <- function(rf) {
  tables <- tree_tables(rf)
  tree <- rep(seq_along(tables), vapply(tables, nrow, 0L))
  data.frame(tree, do.call(rbind, tables), row.names = NULL, check.names = FALSE)
}
