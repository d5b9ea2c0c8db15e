# What is stored of a fitted model.

HEAD <- 5  # How many training rows keep their linear predictor and residual.

write_lines_of_json <- function(records, name) {
  lines <- vapply(records, jsonlite::toJSON, "", auto_unbox = TRUE, digits = I(10), na = "string")
  writeLines(lines, file.path("results", paste0(name, ".jsonl")))
}

plain <- function(x) if (is.matrix(x)) matrix(as.double(x), nrow(x)) else I(as.double(x))

encode <- function(columns) model.matrix(~ ., columns)[, -1, drop = FALSE]

# The encoded sensitive attributes and the decorrelated predictors.
two_stage_design <- function(task) {
  S <- encode(task$S)
  list(S = S, U = residuals(lm(encode(task$X) ~ S)))
}

# The largest gap between two linear predictors, in standard deviations of the second.
eta_gap <- function(eta, target) max(abs(eta - target)) / sd(target)

predict_link <- function(model, X, S) {
  if (inherits(model, c("zlm", "zlrm"))) predict(model, X, type = "link")
  else predict(model, X, S, type = "link")
}

# R's own answers, unchanged.
record <- function(model, task) {
  found <- list(
    coef = plain(coef(model)),
    value = max(model$fairness$value),
    components = lapply(model$fairness$other, as.double),
    deviance = deviance(model),
    loglik = as.double(logLik(model)),
    aic = AIC(model),
    bic = BIC(model),
    sigma = sigma(model),
    link_head = plain(head(model$main$fitted.values, HEAD)),
    resid_head = plain(head(residuals(model), HEAD)),
    link_new = plain(predict_link(model, task$new_X, task$new_S))
  )
  Filter(length, found)
}
