# Time R fairml's fit, profile plot and cross-validation on one task of against_r.py, in CPU seconds.
#
#   Rscript against_r.R DATA RESPONSE FAMILY SENSITIVE,... DROPPED,...

suppressPackageStartupMessages({
  library(fairml)
  library(glmnet)
  library(lattice)
})
given <- commandArgs(trailingOnly = TRUE)
sensitive <- strsplit(given[4], ",")[[1]]
table <- get(data(list = given[1]))
table <- droplevels(na.omit(table[setdiff(names(table), strsplit(given[5], ",")[[1]])]))
call <- list(response = table[[given[2]]], sensitive = table[sensitive],
             predictors = table[setdiff(names(table), c(given[2], sensitive))])
model <- list(model = "fgrrm", model.args = list(family = given[3]))

seconds <- function(fun, more, ...) {
  used <- try(system.time(suppressWarnings(do.call(fun, c(call, more, list(...))))))
  if (inherits(used, "try-error")) NaN else used[["user.self"]] + used[["sys.self"]]
}
pdf(NULL)  # lattice opens a device even so, which would leave Rplots.pdf behind
set.seed(0)
# Neither side draws: lattice does so only when the plot is printed.
cat(seconds(fgrrm, model$model.args, unfairness = 0.05),
    seconds(fairness.profile.plot, model, unfairness = (0:50) / 50),
    seconds(fairml.cv, model, unfairness = 0.05, method = "k-fold", k = 10), "\n")
