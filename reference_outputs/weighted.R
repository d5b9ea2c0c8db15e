# Write a weighted lm's likelihood to results/weighted.jsonl. Run it from this folder.
#
#   Rscript weighted.R TABLES

source("R/record.R")

table <- read.csv(file.path(commandArgs(trailingOnly = TRUE)[1], "rossi_extended.csv"))
fit <- lm(week ~ age + race + fin + record, table, weights = weight)
found <- list(loglik = as.double(logLik(fit)), aic = AIC(fit), bic = BIC(fit))
write_lines_of_json(list(found), "weighted")
