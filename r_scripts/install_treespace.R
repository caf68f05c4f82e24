# Installs from CRAN whichever of the R packages that pyrf_structure uses are missing.
#
#   Rscript r_scripts/install_treespace.R

Sys.setenv(RGL_USE_NULL = "TRUE") # treespace loads rgl, which seeks a display

missing_packages <- function() {
  wanted <- c("randomForest", "ape", "treespace")
  wanted[!vapply(wanted, function(name) suppressMessages(requireNamespace(name, quietly = TRUE)), TRUE)]
}

absent <- missing_packages()
if (length(absent) > 0) {
  repositories <- getOption("repos")
  repositories[repositories == "@CRAN@"] <- "https://cloud.r-project.org"
  # Without a terminal, install.packages does not offer a personal library; it just fails.
  if (file.access(.libPaths()[1], 2) != 0) {
    personal <- path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1])
    dir.create(personal, recursive = TRUE, showWarnings = FALSE)
    .libPaths(personal)
  }
  message("Installing from CRAN: ", paste(absent, collapse = ", "))
  install.packages(absent, repos = repositories)
  absent <- missing_packages()
}
if (length(absent) > 0) {
  stop("Could not install ", paste(absent, collapse = ", "), "; see the messages above.", call. = FALSE)
}
message("randomForest, ape and treespace are ready.")
