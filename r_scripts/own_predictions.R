# What a model's own predict says, wrappers included, for rows that Python has prepared.

# Each of columns is list(kind, values, levels), with categories as codes from 1.
own_predictions <- function(model, columns, seed) {
  stream <- globalenv()$.Random.seed
  on.exit(if (is.null(stream)) rm(".Random.seed", envir = globalenv()) else assign(".Random.seed", stream, globalenv()))
  set.seed(seed) # ties are broken at random

  packages <- c(train = "caret", workflow = "workflows", model_fit = "parsnip", ranger = "ranger", randomForest = "randomForest")
  loadNamespace(packages[intersect(names(packages), class(model))[1]])
  if (inherits(model, "workflow") && !is.null(model$post$fit)) loadNamespace("tailor")
  n_rows <- length(columns[[1]]$values)
  rows <- structure(lapply(columns, as_column), class = "data.frame", row.names = c(NA, -n_rows))
  said <- if (inherits(model, "ranger")) ask_ranger(model, rows) else ask_model(model, rows)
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
  values <- column$values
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
  answer <- stats::predict(model, rows)
  # Not every model can give proportions, and no regression does.
  shares <- tryCatch(stats::predict(model, rows, type = "prob"), error = function(condition) NULL)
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
  said <- stats::predict(model, rows, num.threads = 1, verbose = FALSE)$predictions
  if (!is.matrix(said)) {
    return(list(answer = said))
  }
  classes <- if (is.null(colnames(said))) model$forest$class.values else colnames(said)
  list(answer = classes[max.col(said, "first")], shares = said, classes = classes)
}
