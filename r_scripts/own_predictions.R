# What a model's own predict says, wrappers included, for rows that Python has prepared.

# Each of columns is list(kind, values, levels), with categories as codes from 1.
own_predictions <- function(model, columns, seed) {
  stream <- globalenv()$.Random.seed
  on.exit(if (is.null(stream)) rm(".Random.seed", envir = globalenv()) else assign(".Random.seed", stream, globalenv()))
  set.seed(seed) # ties are broken at random

  packages <- c(
    train = "caret", workflow = "workflows", model_fit = "parsnip", ranger = "ranger", randomForest = "randomForest",
    RandomForest = "party", cforest = "partykit", classbagg = "ipred", regbagg = "ipred", gbm = "gbm", rpart = "rpart",
    list = "rpart"
  )
  package <- packages[[intersect(names(packages), class(model))[1]]]
  loadNamespace(package)
  if (inherits(model, "train.recipe")) lapply(c("recipes", model$modelInfo$library), requireNamespace, quietly = TRUE)
  if (inherits(model, "workflow") && !is.null(model$post$fit)) loadNamespace("tailor")
  n_rows <- length(columns[[1]]$values)
  rows <- structure(lapply(columns, as_column), class = "data.frame", row.names = c(NA, -n_rows))
  ask <- switch(package,
    ranger = ask_ranger, party = ask_party, partykit = ask_partykit, gbm = ask_gbm, rpart = ask_rpart, ask_model
  )
  said <- ask(model, rows)
  if (NCOL(said$answer) != 1 || NROW(said$answer) != n_rows) stop("it did not give one answer a row")
  answer <- unlist(said$answer, use.names = FALSE)
  shares <- if (!is.null(said$shares)) as.matrix(as.data.frame(unclass(said$shares)))
  list(
    answer = if (is.numeric(answer)) as.double(answer) else replace(as.character(answer), is.na(answer), ""),
    shares = unname(shares),
    classes = as.character(said$classes)
  )
}

as_column <- function(column) {
  values <- replace(column$values, is.nan(column$values), NA) # gbm tells the two apart
  switch(column$kind,
    number = values,
    logical = values != 0,
    character = column$levels[values],
    factor = structure(as.integer(values), levels = column$levels, class = "factor"),
    ordered = structure(as.integer(values), levels = column$levels, class = c("ordered", "factor")),
    Date = structure(values, class = "Date"),
    POSIXct = structure(values, class = c("POSIXct", "POSIXt"), tzone = "UTC")
  )
}

ask_model <- function(model, rows) {
  # By default caret leaves out the rows with gaps.
  options <- if (inherits(model, "train.formula")) list(na.action = stats::na.pass)
  predict <- function(...) do.call(stats::predict, c(list(model, rows, ...), options))
  answer <- predict()
  # Not every model can give proportions, and no regression does.
  shares <- tryCatch(predict(type = "prob"), error = function(condition) NULL)
  if (is.numeric(unlist(answer)) || NROW(shares) != nrow(rows)) shares <- NULL
  is_tidy <- inherits(model, c("workflow", "model_fit"))
  classes <- if (is_tidy) sub("^[.]pred_", "", colnames(shares)) else colnames(shares)
  list(answer = answer, shares = shares, classes = classes)
}

ask_ranger <- function(model, rows) {
  # ranger fits a formula's a:b, but leaves it to the user to add that column to new rows.
  for (name in setdiff(model$forest$independent.variable.names, names(rows))) {
    rows[[name]] <- Reduce(`*`, rows[strsplit(name, ":", fixed = TRUE)[[1]]])
  }
  said <- stats::predict(model, rows, num.threads = 1, verbose = FALSE)
  if (model$treetype == "Survival") {
    return(list(answer = rowSums(rbind(said$chf))))
  }
  said <- said$predictions
  as_answer(said, if (is.null(colnames(said))) model$forest$class.values else colnames(said))
}

# From values, or from a matrix of class proportions.
as_answer <- function(said, classes = colnames(said)) {
  if (!is.matrix(said)) {
    return(list(answer = said))
  }
  list(answer = as.character(classes)[max.col(said, "first")], shares = said, classes = classes)
}

ask_party <- function(model, rows) {
  # It wants each column in the type that it was fitted on.
  whole <- intersect(names(Filter(is.integer, model@data@env$input)), names(Filter(is.double, rows)))
  rows[whole] <- lapply(rows[whole], as.integer)
  # It skips a surrogate for all rows, or for some at random, if any row lacks that variable.
  by_gaps <- do.call(paste, lapply(rows, is.na))
  said <- lapply(split(rows, by_gaps), function(alike) party::treeresponse(model, newdata = alike))
  said <- do.call(rbind, unsplit(said, by_gaps))
  classes <- levels(model@responses@variables[[1]])
  as_answer(if (is.null(classes)) said[, 1] else said, classes)
}

ask_partykit <- function(model, rows) {
  without_lots <- function(node) {
    if (is.null(node$split)) {
      return(node)
    }
    chances <- partykit::prob_split(node$split)
    node$split$prob <- as.double(seq_along(chances) == which.max(chances))
    node$kids <- lapply(node$kids, without_lots)
    node
  }
  model$nodes <- lapply(model$nodes, without_lots)
  type <- if (is.factor(model$fitted[["(response)"]])) "prob" else "response"
  said <- as_answer(stats::predict(model, rows, type = type))
  # A leaf that only a lot had filled is then empty, and its tree is left out.
  said$answer[!(colSums(stats::predict(model, rows, type = "weights")) > length(model$nodes) - 0.5)] <- NA
  said
}

ask_gbm <- function(model, rows) {
  options <- if (!is.null(model$tuneValue)) model$tuneValue["n.trees"]
  said <- suppressMessages(do.call(stats::predict, c(list(model, rows, type = "response"), options)))
  labels <- if (is.character(model$obsLevels)) model$obsLevels
  switch(model$distribution$name,
    multinomial = as_answer(said[, , 1]),
    adaboost = ,
    bernoulli = as_answer(cbind(said, 1 - said), if (is.null(labels)) 1:0 else labels),
    as_answer(said)
  )
}

ask_rpart <- function(model, rows) {
  trees <- if (inherits(model, "rpart")) list(model) else model
  said <- as_answer(Reduce(`+`, lapply(trees, stats::predict, rows)) / length(trees))
  if (identical(model$method, "class")) said$answer <- as.character(stats::predict(model, rows, type = "class"))
  said
}
