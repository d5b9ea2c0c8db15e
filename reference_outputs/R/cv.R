# fairml.cv on fixed folds.

cv_cases <- function(task) {
  if (!task$family %in% c("gaussian", "binomial", "poisson")) return(list())
  # Folds of unequal size tell a pooled loss from a mean over folds.
  fold <- rep_len(c(1, 2, 3, 4, 1, 2, 1), length(task$y))
  grid <- list(list(r = 0.05, definition = "sp-komiyama", lambda_ = 0),
               list(r = 0.2, definition = "sp-komiyama", lambda_ = 0.1),
               list(r = 0, definition = "sp-komiyama", lambda_ = 0))
  lapply(grid, cv_case, task = task, fold = fold)
}

cv_case <- function(options, task, fold) {
  model <- if (task$family == "gaussian") "frrm" else "fgrrm"
  arguments <- list(definition = options$definition, lambda = options$lambda_)
  if (model == "fgrrm") arguments$family <- task$family
  run <- fairml.cv(task$y, task$X, task$S, method = "custom-folds",
                   folds = unname(split(seq_along(fold), fold)), unfairness = options$r,
                   model = model, model.args = arguments)
  folds <- lapply(run, cv_fold, task = task)
  met <- vapply(run, function(part) {
    fit <- part$fitted
    fit$main$arguments$lr == 0 || abs(fit$fairness$value - options$r) < 1e-6
  }, TRUE)
  list(model = model, options = options, kind = if (all(met)) "exact" else "missed",
       fold = I(fold - 1), loss = name_losses(cv.loss(run)),
       unfairness = unname(cv.unfairness(run)), folds = folds)
}

cv_constrained_cases <- function(task) {
  if (!task$family %in% c("gaussian", "binomial")) return(list())
  # A search for Zafar's r costs about ten seconds in each fold, so there are only two folds.
  fold <- rep_len(c(1, 2, 1, 2, 1), length(task$y))
  bounds <- if (task$table == "simulated") c(0.15, 1) else 1
  zafar <- if (task$family == "gaussian") "zlm" else "zlrm"
  cases <- lapply(bounds, function(r) cv_constrained_case(task, fold, zafar, list(r = r)))
  if (task$family != "gaussian") return(cases)
  # At these bounds nclm's solver comes close to the optimum.
  grid <- list(list(r = 0, lambda_ = 0), list(r = 0.9, lambda_ = 30))
  c(cases, lapply(grid, cv_constrained_case, task = task, fold = fold, model = "nclm"))
}

cv_constrained_case <- function(task, fold, model, options) {
  run <- fairml.cv(task$y, task$X, task$S, method = "custom-folds",
                   folds = unname(split(seq_along(fold), fold)), unfairness = options$r,
                   model = model,
                   model.args = if (model == "nclm") list(lambda = options$lambda_) else list())
  folds <- lapply(run, function(part) {
    # For zlm and zlrm these are signed correlations, the first with a column of ones.
    found <- if (model == "nclm") part$unfairness else abs(part$unfairness[-1])
    list(loss = name_losses(part$loss), unfairness = plain(found),
         deviance = deviance(part$fitted))
  })
  list(model = model, options = options, kind = "solver", fold = I(fold - 1),
       loss = name_losses(cv.loss(run)), folds = folds)
}

# What fairml calls RMSE is the mean squared error.
name_losses <- function(loss) as.list(setNames(loss, sub("RMSE", "mse", names(loss))))

cv_fold <- function(part, task) {
  fit <- part$fitted
  X <- task$X[part$test, ]
  S <- encode(task$S[part$test, ])
  U <- encode(X) - cbind(1, S) %*% fit$auxiliary$coefficients
  eta <- predict_link(fit, X, task$S[part$test, ])
  # fairml.cv passes S with a column of ones. It thus zeroes the intercept along with the sensitive
  # coefficients, and adds a Poisson model's intercept twice.
  plug_in <- fairml:::fgrrm.sp.komiyama(list(coefficients = coef(fit)), part$observed, S, U,
                                        task$family)
  list(lambda_r = fit$main$arguments$lr, coef = plain(coef(fit)), loss = name_losses(part$loss),
       unfairness = unname(part$unfairness), plug_in = plug_in[["value"]],
       r_squared = summary(lm(eta ~ S))$r.squared)
}
