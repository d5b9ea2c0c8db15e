# Write the survival package's results to results/survival.jsonl. Run it from this folder.
#
#   Rscript survival.R TABLES

library(survival)
source("R/record.R")

ROSSI <- list(table = "rossi_extended", sensitive = c("age", "race"), times = c(0.5, 10, 26.5, 52))
HEART <- list(table = "heart", sensitive = "age", times = c(5, 100, 900))
form <- function(base, formula, ...) c(base, formula = formula, list(options = list(...)))

FORMS <- list(
  plain = form(ROSSI, "Surv(week, arrest) ~ fin + record"),
  strata = form(ROSSI, "Surv(week, arrest) ~ fin + record + strata(wexp, paro)"),
  entry = form(ROSSI, "Surv(entry, week, arrest) ~ fin + record"),
  cluster = form(ROSSI, "Surv(week, arrest) ~ fin + record + cluster(site)"),
  all = form(ROSSI, "Surv(entry, week, arrest) ~ fin + record + strata(wexp)",
             weights = "weight", offset = "shift"),
  persons = form(HEART, "Surv(start, stop, event) ~ year + transplant + strata(surgery)", id = "id")
)
NEW <- 1:6

survival_case <- function(name, ties, folder) {
  form <- FORMS[[name]]
  table <- read.csv(file.path(folder, paste0(form$table, ".csv")))
  given <- function(option, otherwise) {
    if (is.null(form$options[[option]])) otherwise else table[[form$options[[option]]]]
  }
  table$w <- given("weights", 1)
  table$person <- given("id", seq_len(nrow(table)))
  text <- sub("~", paste("~", paste(form$sensitive, collapse = " + "), "+"), form$formula)
  if (!is.null(form$options$offset)) text <- sprintf("%s + offset(%s)", text, form$options$offset)
  if (!grepl("cluster", text)) text <- paste(text, "+ cluster(person)")
  fit <- coxph(as.formula(text), table, weights = w, ties = ties, model = TRUE,
               control = coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 50))
  curves <- lapply(NEW, function(row) {
    summary(survfit(fit, newdata = table[row, ]), times = form$times, extend = TRUE)
  })
  of_curves <- function(part) t(vapply(curves, function(x) as.double(x[[part]]), form$times))
  zph <- function(transform) cox.zph(fit, transform = transform)$table[, "chisq"]
  list(
    name = name, table = form$table, formula = form$formula, sensitive = I(form$sensitive),
    options = c(form$options, ties = ties), times = form$times,
    coef = plain(coef(fit)), se = plain(sqrt(diag(vcov(fit)))), loglik = fit$loglik[2],
    concordance = fit$concordance[["concordance"]],
    resid_head = plain(head(residuals(fit, "deviance"), 12)),
    survival = of_curves("surv"), lower = of_curves("lower"), upper = of_curves("upper"),
    zph = lapply(c(km = "km", identity = "identity", log = "log"), function(x) plain(zph(x)))
  )
}

cases <- expand.grid(name = names(FORMS), ties = c("breslow", "efron"), stringsAsFactors = FALSE)
folder <- commandArgs(trailingOnly = TRUE)[1]
write_lines_of_json(unname(Map(survival_case, cases$name, cases$ties, folder)), "survival")
message("survival ", packageDescription("survival")$Version, ", R ", getRversion())
