# frrm and fgrrm, and Cox regression by survival::coxph.

GRID <- c(0, 10^seq(-4, 4, by = 0.2), 1e8)  # The penalties at which each definition is scanned.

# fairml's multinomial eo-komiyama fails where the predicted classes are separated.
or_else <- function(value, otherwise) tryCatch(value, error = function(error) otherwise)

ridge_cases <- function(task) {
  design <- two_stage_design(task)
  definitions <- c(as.list(names(DEFINITIONS)), list(list("sp-komiyama" = 0.7, "if-berk" = 0.3)))
  cases <- list()
  for (lambda in c(0, 0.1)) {
    fits <- lapply(GRID, function(lr) {
      fairml:::fair.ridge(task$y, design$S, design$U, task$family, lambda, lr)
    })
    for (definition in definitions) {
      measure <- function(fit) as_function(definition)(fit, task$y, design$S, design$U, task$family)
      scan <- vapply(fits, function(fit) or_else(measure(fit)[["value"]], NA), 0)
      stopifnot(mean(is.na(scan)) < 0.25, !is.na(scan[1]))
      full <- is_built_in(definition) && (task$table == "simulated" || lambda == 0)
      for (r in choose_bounds(scan, full)) {
        cases <- c(cases, list(ridge_case(task, design, definition, lambda, r, scan, measure)))
      }
    }
  }
  cases
}

# Bounds placed by the scan: one that binds and, in the full set, 0, a second that binds, a slack
# one, 1, and one out of reach if the definition stays clear of zero.
choose_bounds <- function(scan, full) {
  lowest <- max(min(scan, na.rm = TRUE), 0)
  free <- min(scan[1], 1)
  between <- function(share) if (free - lowest > 0.005) signif(lowest + share * (free - lowest), 3)
  if (!full) return(between(0.4))
  c(0, if (lowest > 0.01) signif(lowest / 2, 2), between(0.15), between(0.6),
    if (free < 0.99) signif((free + 1) / 2, 3), 1)
}

ridge_case <- function(task, design, definition, lambda, r, scan, measure) {
  options <- list(r = r, definition = definition, lambda_ = lambda)
  case <- list(model = if (task$family == "gaussian") "frrm" else "fgrrm", options = options)
  lowest <- min(scan, na.rm = TRUE)
  if (r > 0 && r < 1 && lowest > r) return(c(case, kind = "infeasible", lowest = lowest))

  hook <- if (is_built_in(definition)) definition else as_function(definition)
  model <- if (task$family == "gaussian") frrm(task$y, task$X, task$S, r, hook, lambda)
           else or_else(fgrrm(task$y, task$X, task$S, r, hook, task$family, lambda), NULL)
  if (is.null(model)) return(c(case, kind = "failed"))
  lr <- model$main$arguments$lr
  fit <- list(coefficients = coef(model), fitted = model$main$fitted.values, lambda = lambda)
  measured <- measure(fit)

  corrected <- list()
  if (abs(measured[["value"]] - model$fairness$value) > 1e-8) {
    corrected <- list(value = measured[["value"]], components = as.list(measured[-1]))
  }
  if (task$family == "multinomial") {
    # R takes rows times classes for the number of observations, and counts redundant coefficients.
    free <- nrow(coef(model)) * (nlevels(task$y) - 1)
    corrected$sigma <- sqrt(deviance(model) / (length(task$y) - free))
  }
  kind <- ridge_kind(task$family, definition, r, lr, measured[["value"]], scan)
  if (kind == "missed" && r < 1 && !is_step(task$family, definition)) {
    case$first_root <- first_root(task, design, lambda, r, scan, measure)
  }
  if (task$family == "cox") {
    breslow <- breslow_check(task, design, model, lambda, lr)
    corrected <- c(corrected, breslow$corrected)
    if (kind == "exact" && breslow$gap > 1.5e-5) kind <- "solver"
  }
  Filter(length, c(case, kind = kind, lambda_r = lr, record(model, task),
                   list(corrected = corrected)))
}

is_step <- function(family, definition) {
  identical(definition, "eo-komiyama") && family %in% c("binomial", "multinomial")
}

# The smallest penalty that meets the bound, for cases where fairml's search went past it.
first_root <- function(task, design, lambda, r, scan, measure) {
  excess <- function(lr) {
    measure(fairml:::fair.ridge(task$y, design$S, design$U, task$family, lambda, lr))[["value"]] - r
  }
  uniroot(excess, GRID[which(scan <= r)[1] - 1:0], tol = 1e-10)$root
}

# "exact" if R's penalty is the smallest that meets the bound, as far as the scan can tell.
ridge_kind <- function(family, definition, r, lr, value, scan) {
  if (r == 0) return("exact")
  if (r == 1 || scan[1] <= r) return(if (lr == 0) "exact" else "missed")
  if (is_step(family, definition)) return(if (value <= r) "step" else "missed")
  first <- which(scan <= r)[1]
  if (abs(value - r) < 1e-6 && lr >= GRID[first - 1] && lr <= GRID[first]) "exact" else "missed"
}

# fairml reports Efron's likelihood and residuals for a Breslow fit, and shifts its predictions.
# Give Breslow's at the same coefficients, and how far one more Newton step would move eta.
breslow_check <- function(task, design, model, lambda, lr) {
  Z <- cbind(design$S, design$U)
  n <- nrow(Z)
  at <- coxph(Surv(task$y[, "time"], task$y[, "status"]) ~ Z, ties = "breslow", x = TRUE,
              init = as.double(coef(model)), control = coxph.control(iter.max = 0))
  penalty <- c(rep(lr, ncol(design$S)), rep(lambda, ncol(design$U))) * (n - 1) * apply(Z, 2, var)
  free <- is.finite(penalty)
  score <- colSums(residuals(at, type = "score")) - penalty * as.double(coef(model))
  step <- solve((solve(at$var) + diag(penalty))[free, free], score[free])
  eta <- model$main$fitted.values

  new_S <- encode(task$new_S)
  new_U <- encode(task$new_X) - cbind(1, new_S) %*% model$auxiliary$coefficients
  corrected <- list(link_new = plain(drop(cbind(new_S, new_U) %*% coef(model))))
  if (anyDuplicated(task$y[, "time"])) {
    loglik <- at$loglik[1]
    df <- sum(coef(model) != 0)
    corrected <- c(corrected, list(
      loglik = loglik, deviance = -2 * loglik, aic = -2 * loglik + 2 * df,
      bic = -2 * loglik + log(at$nevent) * df, sigma = sqrt(-2 * loglik / (n - ncol(Z))),
      resid_head = plain(head(residuals(at, type = "deviance"), HEAD))
    ))
  }
  list(corrected = corrected, gap = eta_gap(eta + Z[, free] %*% step, eta))
}

# The unconstrained model on [S, U], on the times as they are and coarsened into heavy ties.
coxph_cases <- function(task) {
  if (task$family != "cox") return(list())
  design <- two_stage_design(task)
  Z <- cbind(design$S, design$U)
  first_stage <- coef(lm(encode(task$X) ~ design$S))
  new_S <- encode(task$new_S)
  new_Z <- cbind(new_S, encode(task$new_X) - cbind(1, new_S) %*% first_stage)
  lapply(c(0, 2^round(log2(median(task$y[, "time"]) / 4))), function(width) {
    time <- task$y[, "time"]
    if (width > 0) time <- ceiling(time / width) * width
    rows <- data.frame(time, status = task$y[, "status"], Z)
    fit <- coxph(Surv(time, status) ~ ., rows, ties = "breslow", model = TRUE,
                 control = coxph.control(eps = 1e-12, toler.chol = 1e-14, timefix = FALSE))
    # Steps of the hazard, and points between and before them.
    steps <- quantile(unique(time), seq(0.1, 1, by = 0.1), type = 1, names = FALSE)
    times <- sort(unique(c(min(time) / 2, steps, 0.99 * steps)))
    baseline <- basehaz(fit, centered = FALSE)
    curves <- survfit(fit, newdata = data.frame(new_Z))
    list(model = "fgrrm", options = list(r = 1), kind = "exact", width = width,
         coef = plain(coef(fit)), loglik = fit$loglik[2], aic = AIC(fit), bic = BIC(fit),
         resid = plain(residuals(fit, type = "deviance")), times = plain(times),
         baseline_hazard = plain(c(0, baseline$hazard)[findInterval(times, baseline$time) + 1]),
         survival_new = plain(summary(curves, times = times)$surv))
  })
}
