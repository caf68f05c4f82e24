# Pasted into the function that to_r writes: reading the columns of `data` as predict does.

column <- function(name) {
  # R and LightGBM rewrite names, be it in the data or in the model.
  given <- names(data)
  found <- c(match(c(name, make.names(name)), given), match(name, make.names(given)),
             match(name, chartr(" ", "_", given)))
  if (all(is.na(found))) stop("The data lack the column ", name, call. = FALSE)
  data[[found[!is.na(found)][1]]]
}
numbers <- function(name) {
  given <- column(name)
  values <- suppressWarnings(as.numeric(if (is.factor(given)) as.character(given) else given))
  if (any(is.na(values) & !is.na(given))) stop("Column ", name, " must hold numbers", call. = FALSE)
  values
}
days <- function(name) as.numeric(as.POSIXct(column(name), tz = "UTC")) / 86400
labels <- function(name, known, strict) {
  # Failing the exact text, 20 matches "020", and TRUE matches "True".
  loose <- function(text) {
    flag <- match(tolower(text), c("false", "true")) - 1
    ifelse(is.na(flag), suppressWarnings(as.numeric(text)), flag)
  }
  given <- as.character(column(name))
  forms <- loose(known)
  alike <- match(loose(given), forms, incomparables = c(NA, forms[duplicated(forms)]))
  given <- ifelse(given %in% known | is.na(alike), given, known[alike])
  if (strict && !all(given %in% c(known, NA))) {
    stop("Column ", name, " has categories unseen in training", call. = FALSE)
  }
  given
}
complete <- function(values, name) {
  if (anyNA(values)) stop("The model has no rule for missing values of ", name, call. = FALSE)
  values
}
blank <- function(values, low, high) replace(values, which(values >= low & values <= high), NA)
among <- function(values, chosen) ifelse(is.na(values), NA, values %in% chosen)
