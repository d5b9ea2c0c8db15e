# The tables, and the role of each column.

NEW_ROWS <- 5  # The last rows of each table are kept back for prediction.

# One response for each family. The sensitive columns are correlated with each other and with the
# predictors, lie away from the origin, and include a factor whose levels are not in sorted order.
simulate_table <- function(n = 300 + NEW_ROWS) {
  set.seed(2022, kind = "Mersenne-Twister", normal.kind = "Inversion", sample.kind = "Rejection")
  draw <- function(labels, scores) {
    labels[apply(exp(scores), 1, function(odds) sample.int(length(labels), 1, prob = odds))]
  }
  z1 <- rnorm(n)
  z2 <- 0.5 * z1 + sqrt(0.75) * rnorm(n)
  group <- draw(c("west", "east", "north"), cbind(0, 0.5 * z1, -0.4 * z2))
  east <- group == "east"
  north <- group == "north"
  x1 <- 0.4 * z1 + 0.3 * east + rnorm(n)
  x2 <- 0.3 * z2 + 0.3 * x1 + rnorm(n)
  plan <- draw(c("low", "mid", "high"), cbind(0, 0.3 * z2, 0.4 * north))
  from_s <- 0.5 * z1 + 0.35 * z2 + 0.5 * east - 0.4 * north
  from_x <- 0.7 * x1 - 0.5 * x2 + 0.3 * (plan == "mid") + 0.7 * (plan == "high")
  eta <- from_s + from_x
  death <- rexp(n, exp(0.8 * eta))
  censoring <- rexp(n, 0.4)
  data.frame(
    age = round(45 + 12 * z1, 1), score = round(2 + z2, 3), group,
    x1 = round(x1, 3), x2 = round(100 + 20 * x2, 2), plan,
    amount = round(10 + 3 * eta + rnorm(n, sd = 3), 3),
    approved = draw(c("no", "yes"), cbind(0, eta - 0.4)),
    visits = rpois(n, exp(0.6 + 0.5 * eta)),
    choice = draw(c("bus", "car", "bike"), cbind(0, eta, 0.6 * z2 - 0.5 * east + 0.8 * x2)),
    time = signif(pmin(death, censoring), 7), status = as.integer(death <= censoring)
  )
}

LEVELS <- list(
  group = c("west", "east", "north"), plan = c("low", "mid", "high"), approved = c("no", "yes"),
  choice = c("bus", "car", "bike"), vote = c("Clinton", "Dole"), party = c("dem", "ind", "rep")
)

task <- function(table, family, response, predictors = c("x1", "x2", "plan"),
                 sensitive = c("age", "score", "group")) {
  list(table = table, family = family, response = response, predictors = predictors,
       sensitive = sensitive)
}

TASKS <- list(
  "simulated-gaussian" = task("simulated", "gaussian", "amount"),
  "simulated-binomial" = task("simulated", "binomial", "approved"),
  "simulated-poisson" = task("simulated", "poisson", "visits"),
  "simulated-multinomial" = task("simulated", "multinomial", "choice"),
  "simulated-cox" = task("simulated", "cox", c("time", "status")),
  "anes-gaussian" = task("anes", "gaussian", "income", c("educ", "TVnews", "logpopul", "selfLR"),
                         c("age", "party")),
  "anes-binomial" = task("anes", "binomial", "vote", c("selfLR", "ClinLR", "DoleLR", "educ"),
                         c("age", "income")),
  "anes-multinomial" = task("anes", "multinomial", "party", c("selfLR", "ClinLR", "educ"),
                            c("age", "income")),
  "randhie-poisson" = task("randhie", "poisson", "mdvis", c("lncoins", "idp", "lpi", "fmde"),
                           c("physlm", "disea")),
  "rossi-cox" = task("rossi", "cox", c("week", "arrest"), c("fin", "wexp", "mar", "paro", "prio"),
                     c("age", "race"))
)

# Add the training rows (y, X, S) and the new rows (new_X, new_S) to a task.
read_task <- function(task, folder) {
  if (task$table == "simulated") folder <- "results"
  rows <- read.csv(file.path(folder, paste0(task$table, ".csv")))
  rows <- rows[c(task$response, task$predictors, task$sensitive)]
  for (name in names(rows)) {
    column <- rows[[name]]
    rows[[name]] <- if (is.character(column)) factor(column, LEVELS[[name]]) else as.double(column)
  }
  train <- head(rows, -NEW_ROWS)
  new <- tail(rows, NEW_ROWS)
  y <- train[[1]]
  if (task$family == "cox") y <- cbind(time = y, status = train[[2]])
  c(task, list(rows = rows, y = y, X = train[task$predictors], S = train[task$sensitive],
               new_X = new[task$predictors], new_S = new[task$sensitive]))
}

# The sums let the tests notice a table that is no longer the one that R saw.
describe_task <- function(name, task) {
  list(name = name, table = task$table, family = task$family, response = I(task$response),
       predictors = I(task$predictors), sensitive = I(task$sensitive), new_rows = NEW_ROWS,
       levels = lapply(Filter(is.factor, task$rows), levels),
       sums = lapply(task$rows, function(column) sum(as.double(column) * seq_along(column))))
}
