# The Kendall-Colijn comparison of decision trees, with ape and treespace.
#
#   source("tree_tables.R"); source("kendall_colijn.R")
#   rf <- randomForest::randomForest(iris[1:4], iris$Species, ntree = 20)
#   kendall_colijn(tree_tables(rf))
#
# A table is a matrix whose first columns are those of getTree: left daughter, right daughter and
# split variable, counted from 1, with 0 for none.

# One row a node: its variable, its parent's and its grandparent's.
label_triples <- function(table) {
  splits <- which(table[, 1] > 0)
  from_parent <- function(values) {
    inherited <- integer(nrow(table))
    inherited[c(table[splits, 1], table[splits, 2])] <- rep(values[splits], 2)
    inherited
  }
  node <- as.integer(ifelse(table[, 1] > 0, table[, 3], 0))
  parent <- from_parent(node)
  cbind(node, parent, grandparent = from_parent(parent))
}

# Nodes are named n1, n2, ...: read.tree mangles most text, and findMRCIs merges repeated names.
table_to_newick <- function(table) {
  text <- paste0("n", seq_len(nrow(table)))
  levels <- list()
  level <- 1
  while (length(level <- level[table[level, 1] > 0]) > 0) {
    levels[[length(levels) + 1]] <- level
    level <- c(table[level, 1], table[level, 2])
  }
  for (level in rev(levels)) {
    text[level] <- paste0("(", text[table[level, 1]], ",", text[table[level, 2]], ")", text[level])
  }
  paste0(text[1], ";")
}

# The nodes whose label occurs once, named by their labels.
once_only <- function(table) {
  triples <- label_triples(table)
  labels <- paste(triples[, 1], triples[, 2], triples[, 3], sep = "_")
  once <- which(!labels %in% labels[duplicated(labels)])
  stats::setNames(once, labels[once])
}

# The edges on the way from the root to the named nodes.
edges_above <- function(edges, names) {
  is_kept <- logical(nrow(edges))
  while (any(is_new <- !is_kept & edges[, 2] %in% names)) {
    is_kept <- is_kept | is_new
    names <- edges[is_new, 1]
  }
  edges[is_kept, , drop = FALSE]
}

# For those nodes, the depth of the most recent common ancestor of every two.
# It does not depend on the other tree of a pair, so findMRCIs runs once a tree.
mrci_depths <- function(table, once = once_only(table)) {
  if (all(once == 1)) {
    # Neither read.tree nor findMRCIs takes a tree without an edge.
    depths <- matrix(0L, length(once), length(once))
  } else {
    phylo <- ape::read.tree(text = table_to_newick(table))
    edges <- matrix(c(phylo$tip.label, phylo$node.label)[phylo$edge], ncol = 2)
    names <- paste0("n", once)
    depths <- treespace::findMRCIs(edges_above(edges, names))$mrciDepths[names, names, drop = FALSE]
    storage.mode(depths) <- "integer"
  }
  structure(depths, dimnames = list(names(once), names(once)), nodes = unname(once))
}

# The distance between two results of mrci_depths, and the number of labels that it rests on.
pair_distance <- function(first, second) {
  shared <- intersect(rownames(first), rownames(second))
  if (length(shared) == 0) {
    return(c(distance = 0, shared = 0))
  }
  # Only a character vector makes wiwTreeDist align by name and not by position.
  distance <- treespace::wiwTreeDist(list(a = first, b = second), sampled = shared)
  c(distance = as.numeric(distance), shared = length(shared))
}

distances_to_later_trees <- function(depths, tree) {
  vapply(depths[-seq_len(tree)], pair_distance, c(distance = 0, shared = 0), first = depths[[tree]])
}

# All pairs of a list of tables, as a "dist" object.
kendall_colijn <- function(tables) {
  # A label that no two trees share counts in no pair, and findMRCIs is slow on many nodes.
  once <- lapply(tables, once_only)
  labels <- unlist(lapply(once, names))
  repeated <- unique(labels[duplicated(labels)])
  shared <- lapply(once, function(nodes) nodes[names(nodes) %in% repeated])
  depths <- Map(mrci_depths, tables, shared)
  rows <- lapply(seq_along(depths), function(tree) distances_to_later_trees(depths, tree)[1, ])
  values <- as.numeric(unlist(rows))
  structure(values, Size = length(tables), Diag = FALSE, Upper = FALSE, class = "dist")
}
