# Definitions of unfairness, in the form of fairml's hook: function(model, y, S, U, family).

total_variance <- function(x) sum(apply(as.matrix(x), 2, var))

sp_variance <- function(model, y, S, U, family) {
  alpha <- as.matrix(model$coefficients)[colnames(S), , drop = FALSE]
  c(value = total_variance(S %*% alpha) / total_variance(model$fitted))
}

# With eta = c + y psi + S phi + e, Var(S phi) / Var(y psi + S phi). The hook refuses a value above
# 1; a cap there moves no root, as every bound used with this definition is lower.
eo_conditional <- function(model, y, S, U, family) {
  Y <- if (family == "cox") -log(y[, "time"]) else if (is.factor(y)) encode(data.frame(y)) else y
  regression <- lm(model$fitted ~ S + Y)
  phi <- as.matrix(coef(regression))[1 + seq_len(ncol(S)), , drop = FALSE]
  c(value = min(1, total_variance(S %*% phi) / total_variance(fitted(regression))))
}

combination <- function(weights) {
  function(model, y, S, U, family) {
    part <- function(name) DEFINITIONS[[name]](model, y, S, U, family)[["value"]]
    c(value = min(1, sum(unlist(weights) * vapply(names(weights), part, 0))))
  }
}

# fairml leaves a sensitive column out of eo-komiyama if its coefficients sum to exactly zero.
# A negligible shift keeps every column in.
eo_komiyama <- function(model, y, S, U, family) {
  if (is.matrix(model$coefficients)) {
    model$coefficients[colnames(S), 1] <- model$coefficients[colnames(S), 1] + 1e-13
  } else {
    model$coefficients[colnames(S)] <- model$coefficients[colnames(S)] + 1e-13
  }
  fairml:::fgrrm.eo.komiyama(model, y, S, U, family)
}

BUILT_IN <- c("sp-komiyama", "eo-komiyama", "if-berk")

DEFINITIONS <- list(
  "sp-komiyama" = fairml:::fgrrm.sp.komiyama,
  "eo-komiyama" = eo_komiyama,
  "if-berk" = fairml:::fgrrm.if.berk,
  "sp-variance" = sp_variance,
  "eo-conditional" = eo_conditional
)

# A definition is a name, or a list of weights.
as_function <- function(definition) {
  if (is.list(definition)) combination(definition) else DEFINITIONS[[definition]]
}

is_built_in <- function(definition) is.character(definition) && definition %in% BUILT_IN
