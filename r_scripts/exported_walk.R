# Pasted into the function that to_r writes: sending the rows in `x` down the trees.

x <- matrix(as.numeric(unlist(x)), nrow(data))
total <- matrix(0, nrow(data), ncol(value))
for (root in roots) {
  reached <- rep(root, nrow(data))
  while (length(moving <- which(left[reached] > 0))) {
    node <- reached[moving]
    given <- x[cbind(moving, variable[node])]
    goes_left <- given <= threshold[node]
    if (length(by_set <- which(set[node] > 0 & !is.na(given)))) {
      # A set has one digit a code, and a last one for all other codes.
      digits <- sets[set[node[by_set]]]
      place <- ifelse(given[by_set] < 0, Inf, floor(given[by_set]) + 1)
      place <- pmin(place, nchar(digits))
      goes_left[by_set] <- substr(digits, place, place) == "1"
    }
    goes_left[is.na(given)] <- missing_left[node[is.na(given)]] == 1
    reached[moving] <- ifelse(goes_left, left[node], right[node])
  }
  total <- total + value[reached, , drop = FALSE]
}
