# nclm, zlm and zlrm.

# The tests hold the same function under the same name.
COVFUNS <- list(sample = cov, shrunk = function(x) 0.8 * cov(x) + 0.2 * diag(ncol(x)))

nclm_cases <- function(task) {
  if (task$family != "gaussian") return(list())
  grid <- expand.grid(r = c(0, 0.02, 0.1, 0.3, 0.9, 1), lambda = c(0, 30), covfun = names(COVFUNS),
                      stringsAsFactors = FALSE)
  unname(Map(nclm_case, list(task), grid$r, grid$lambda, grid$covfun))
}

nclm_case <- function(task, r, lambda, covfun) {
  model <- nclm(task$y, task$X, task$S, r, covfun = COVFUNS[[covfun]], lambda = lambda)
  optimum <- nclm_optimum(task, r, lambda, COVFUNS[[covfun]])
  gap <- eta_gap(fitted(model), optimum)
  c(list(model = "nclm", options = list(r = r, lambda_ = lambda, covfun = covfun),
         kind = if (gap < 2e-3) "solver" else "better"),
    record(model, task), list(optimum_head = plain(head(optimum, HEAD))))
}

# The fitted values at the optimum of nclm's program, from CVXR. fairml lifts the small eigenvalues
# of its constraints before it calls cccp, and so solves a slightly different one.
nclm_optimum <- function(task, r, lambda, covfun) {
  design <- lapply(two_stage_design(task), scale)
  n <- length(task$y)
  y <- drop(scale(task$y))
  block <- function(Z) {
    x <- CVXR::Variable(ncol(Z))
    list(x = x, square = CVXR::sum_squares(chol(covfun(Z) + diag(lambda / n, ncol(Z))) %*% x),
         gain = 2 * sum(drop(crossprod(Z, y) / n) * x))
  }
  S <- block(design$S)
  U <- block(design$U)
  square <- S$square + U$square
  if (r > 0) square <- CVXR::max_elemwise(square, S$square / r)
  constraints <- if (r == 0) list(S$x == 0) else list()
  problem <- CVXR::Problem(CVXR::Minimize(square - S$gain - U$gain), constraints)
  solution <- CVXR::solve(problem, solver = "ECOS", abstol = 1e-12, reltol = 1e-12, feastol = 1e-12)
  stopifnot(solution$status %in% c("optimal", "optimal_inaccurate"))
  eta <- design$S %*% solution$getValue(S$x) + design$U %*% solution$getValue(U$x)
  mean(task$y) + sd(task$y) * drop(eta)
}

zafar_cases <- function(task) {
  if (!task$family %in% c("gaussian", "binomial")) return(list())
  name <- if (task$family == "gaussian") "zlm" else "zlrm"
  free <- get(name)(task$y, task$X, task$S, 1)$main$fitted.values
  S <- encode(task$S)
  # A search for r costs about ten seconds, so only one bound of each table binds.
  bounds <- c(0, signif(0.5 * max(abs(cor(S, free))), 2), 0.95, 1)
  limits <- signif(c(0, 0.02, 0.3, 2) * max(abs(cov(S, free))), 2)
  c(lapply(bounds, zafar_case, task = task, name = name, option = "r"),
    lapply(limits, zafar_case, task = task, name = name, option = "max_abs_cov"))
}

zafar_case <- function(bound, task, name, option) {
  fit <- get(if (option == "r") name else paste0(name, ".orig"))
  model <- fit(task$y, task$X, task$S, bound)
  case <- list(model = name, options = setNames(list(bound), option))
  # At 0, R drops every predictor, though a combination of them may have no covariance with S.
  if (bound == 0) return(c(case, kind = "better", deviance = deviance(model)))
  # R reports correlations whatever it constrained, and for zlrm those of the probabilities.
  dependence <- if (option == "r") cor else cov
  constrained <- abs(drop(dependence(encode(task$S), model$main$fitted.values)))
  if (max(constrained) > 1.002 * bound) return(c(case, kind = "missed", value = max(constrained)))
  c(case, kind = "solver", record(model, task),
    list(corrected = list(value = max(constrained)), constrained = plain(constrained)))
}
