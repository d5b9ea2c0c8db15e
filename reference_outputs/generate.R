# Write R fairml's results to results/. Run it from this folder; see README.md.
#
#   Rscript generate.R TABLES [ridge] [coxph] [nclm] [zafar] [cv] [cv_constrained]

suppressPackageStartupMessages({
  library(fairml)
  library(glmnet)
  library(survival)
})
stopifnot(packageVersion("fairml") == "0.8", packageVersion("glmnet") >= "5.0")

# At glmnet's default threshold, 1e-7, the fits stop visibly short of the optimum.
glmnet.control(thresh = 1e-16)

for (file in list.files("R", full.names = TRUE)) source(file)

arguments <- commandArgs(trailingOnly = TRUE)
parts <- list(ridge = ridge_cases, coxph = coxph_cases, nclm = nclm_cases, zafar = zafar_cases,
              cv = cv_cases, cv_constrained = cv_constrained_cases)
wanted <- if (length(arguments) > 1) arguments[-1] else names(parts)
stopifnot(length(arguments) >= 1, wanted %in% names(parts))

write.csv(simulate_table(), "results/simulated.csv", row.names = FALSE, quote = FALSE)
tasks <- lapply(TASKS, read_task, folder = arguments[1])
write_lines_of_json(unname(Map(describe_task, names(tasks), tasks)), "tasks")

packages <- c("fairml", "glmnet", "survival", "cccp", "CVXR", "jsonlite")
versions <- vapply(packages, function(name) packageDescription(name)$Version, "")
writeLines(paste(c("R", packages), c(format(getRversion()), versions)), "results/versions.txt")

for (part in wanted) {
  cases <- list()
  for (name in names(tasks)) {
    found <- suppressWarnings(parts[[part]](tasks[[name]]))
    cases <- c(cases, lapply(found, function(case) c(list(task = name), case)))
  }
  write_lines_of_json(cases, part)
  kinds <- table(vapply(cases, `[[`, "", "kind"))
  message(part, ": ", paste(kinds, names(kinds), collapse = ", "))
}
