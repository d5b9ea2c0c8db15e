# Serve against_r.py. Each line of input is one fit as JSON; each line of output gives its CPU
# seconds and the bytes by which R's heap grew, or NaN if the fit failed.

suppressPackageStartupMessages({
  library(fairml)
  library(glmnet)
  library(jsonlite)
  for (solver in c("cccp", "CVXR")) requireNamespace(solver)
})

read_rows <- function(job) {
  classes <- setNames(rep("character", length(job$levels)), names(job$levels))
  table <- read.csv(job$file, colClasses = if (length(classes)) classes else NA,
                    na.strings = "", check.names = FALSE)
  table <- head(table, -job$new_rows)
  for (name in names(table)) {
    table[[name]] <- if (name %in% names(job$levels)) {
      droplevels(factor(table[[name]], job$levels[[name]], ordered = name %in% job$ordered))
    } else {
      as.numeric(table[[name]])
    }
  }
  table
}

heap <- function(column, ...) sum(gc(...)[, column] * c(56, 8))

input <- file("stdin", "r")
file <- ""
while (length(line <- readLines(input, n = 1))) {
  job <- fromJSON(line)
  if (job$file != file) table <- read_rows(job)
  file <- job$file
  response <- if (job$family == "cox") as.matrix(table[job$response]) else table[[job$response]]
  # JSON's 0 and 1 are read as integers, which fairml refuses.
  given <- lapply(job$arguments, function(x) if (is.numeric(x)) as.double(x) else x)
  arguments <- c(list(response = response, predictors = table[job$predictors],
                      sensitive = table[job$sensitive]), given)
  before <- heap("used", reset = TRUE)
  # R's clock ticks in milliseconds, so quick fits are repeated.
  used <- try(silent = TRUE, system.time(gcFirst = FALSE, {
    for (i in seq_len(job$times)) suppressWarnings(do.call(job$model, arguments))
  }))
  seconds <- if (inherits(used, "try-error")) NaN else used[["user.self"]] + used[["sys.self"]]
  cat("result", seconds / job$times, heap("max used") - before, "\n")
  flush(stdout())
}
