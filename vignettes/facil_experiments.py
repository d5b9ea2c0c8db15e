# %% [markdown]
# # FACIL: the paper's three experiments
#
# Pérez-Suay, Gordaliza, Loubes, Sejdinovic and Camps-Valls, *Fair Kernel Regression through
# Cross-Covariance Operators* (TMLR, 2023), study FACIL in three experiments. Here they are again,
# with `frrm` and plain kernel ridge regression beside them.
#
# The tables and figures on this page come from a quick run: 2 splits and 20 simulations, so they
# are rough. The text reports `python vignettes/facil_experiments.py --full`, which uses the paper's
# 25 splits and 1,000 simulations and takes some minutes.

# %%
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import pyfairml as pf

SPLITS, REPEATS = (25, 1000) if "--full" in sys.argv else (2, 20)
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"

# Samples of 600 rows lack some rare levels. Each fit would say that it dropped their columns.
warnings.simplefilter("ignore", pf.FairModelWarning)

# %% [markdown]
# ## The price of fairness
#
# S has variance 10, X₁ and X₂ have variances 2 and 3 and a covariance of 0.1 with S, and
# y = 0.1 S + 2 X₁ + X₂ + N(0, 1). The price is the mean squared error of the best linear predictor
# with Cov(f, S | y) = 0, less that of least squares.
#
# The paper prints the coefficient of S as +Aᵀβ, where `gaussian_eo` has −Aᵀβ. Both are tried.

# %%
rng = np.random.default_rng(0)
COVARIANCE = [[10, 0.1, 0.1], [0.1, 2, 0], [0.1, 0, 3]]
prices = []
for n in np.geomspace(100, 10_000, 10).round().astype(int):
    for _ in range(REPEATS):
        s, x1, x2 = rng.multivariate_normal(np.zeros(3), COVARIANCE, n).T
        y = 0.1 * s + 2 * x1 + x2 + rng.normal(size=n)
        fair = pf.gaussian_eo("y ~ x1 + x2", {"s": s, "x1": x1, "x2": x2, "y": y}, sensitive="s")
        price, (_, on_s, on_x1, on_x2) = fair.fairness.components["price"], fair.params
        ours, printed = (sign * on_s * s + on_x1 * x1 + on_x2 * x2 for sign in (1, -1))
        s_given_y = s - np.cov(s, y)[0, 1] / np.var(y, ddof=1) * y
        prices.append(
            {
                "n": n,
                "price": price,
                "price, as printed": price + np.var(y - printed) - np.var(y - ours),
                "Cov(f, S | y)": np.cov(ours, s_given_y)[0, 1],
                "Cov, as printed": np.cov(printed, s_given_y)[0, 1],
            }
        )

by_size = pd.DataFrame(prices).groupby("n")
print(by_size.mean().round(4).add(0.0).to_string())

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for name, label, colour in [
    ("price, as printed", "the paper's sign", ORANGE),
    ("price", "gaussian_eo", BLUE),
]:
    low, high = by_size[name].quantile(0.25), by_size[name].quantile(0.75)
    ax.plot(by_size[name].mean(), "o-", color=colour, label=label)
    ax.fill_between(low.index, low, high, color=colour, alpha=0.15, linewidth=0)
ax.axhline(0.65, color="black", linestyle=":", label="the limit of the paper's Table 1")
ax.set(xscale="log", yscale="log", xlabel="Rows", ylabel="Price: mean and quartiles")
ax.legend(frameon=False, loc="center right")

# %% [markdown]
# **This disagrees with the paper.** With −Aᵀβ the conditional covariance is 0, and the mean price
# falls from 0.0019 at 100 rows to 0.0012 at 10,000. With the printed sign the covariance is about
# −1.76, so that predictor is not fair at all, and its price is 0.36. Neither approaches the 0.65 of
# the paper's Table 1.
#
# ## Error against dependence
#
# Each split has 600 rows to train on, 100 to validate on and up to 2,000 to test on. λ has the
# least leave-one-out error, and the validation rows choose ℓ. Binary responses are fitted by least
# squares too, and every response is standardised, so that predicting the mean has an RMSE of 1.
#
# The dependence is ‖Cov(f, S)‖² for demographic parity and ‖Cov(f, S | y)‖² for equalised odds,
# with S standardised. `cross_validate` measures both for any model.


# %%
def encoded(data: pd.DataFrame, response: str, names: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table as numbers, so that no test row is lost to an unseen level, and the names of S."""
    y, S, X = (
        pd.get_dummies(part, drop_first=True, dtype=float)
        for part in (data[[response]], data[names], data.drop(columns=[response, *names]))
    )
    return S.join(X).assign(y=stats.zscore(y.iloc[:, 0])), list(S)


adult, compas = pf.datasets.load("adult"), pf.datasets.load("compas")
crime = pf.datasets.load("communities.and.crime").drop(columns=["state", "county", "fold"]).dropna()
nlsy = pf.datasets.load("national.longitudinal.survey")
nlsy = nlsy.drop(columns=["income96", "income06", "race"])
TASKS = {
    "Adult: race": encoded(adult, "income", ["race"]),
    "Adult: sex": encoded(adult, "income", ["sex"]),
    "Adult: race and sex": encoded(adult, "income", ["race", "sex"]),
    "Crime": encoded(crime, "ViolentCrimesPerPop", ["racepctblack", "PctForeignBorn"]),
    "NLSY": encoded(nlsy, "income90", ["gender", "age"]),
    "COMPAS": encoded(compas, "two_year_recid", ["race", "sex"]),
}
OF_FRRM = {"sp-komiyama": "dp", "eo-conditional": "eo"}


def tuned(train: pd.DataFrame, validation: pd.DataFrame, S: list[str]) -> dict[str, float]:
    """λ and ℓ for kernel ridge regression: ℓ is the median distance, or twice it."""
    usual = pf.facil("y ~ .", train, sensitive=S, r=1)
    longer = pf.facil("y ~ .", train, sensitive=S, r=1, length_scale=2 * usual.length_scale)
    best = min(usual, longer, key=lambda fit: ((fit.predict(validation) - validation.y) ** 2).sum())
    return {"lambda_": best.lambda_, "length_scale": best.length_scale}


def curves(data: pd.DataFrame, S: list[str], seed: int) -> pd.DataFrame:
    """The test RMSE and dependence of every model along r, on one split."""
    rows = data.sample(min(len(data), 2700), random_state=seed)
    absent = [name for name in S if rows[name][:600].nunique() == 1]  # as a rare race may be
    rows, S = rows.drop(columns=absent), [name for name in S if name not in absent]
    call = {"formula": "y ~ .", "data": rows, "sensitive": S}
    call["cv"] = [(np.arange(600), np.arange(700, len(rows)))]
    forms = {"r": [0, 0.1, 0.4, 1], "definition": ["dp", "eo"], "normalised": [False, True]}
    found = {
        "linear": pf.cross_validate("facil", kernel="linear", **forms, **call),
        "kernel": pf.cross_validate(
            "facil", **tuned(rows[:600], rows[600:700], S), **forms, **call
        ),
        "frrm": pf.cross_validate("frrm", r=[0, 0.01, 0.03, 0.1, 1], definition=[*OF_FRRM], **call),
    }
    table = pd.concat(
        each.to_frame().reset_index().assign(model=name) for name, each in found.items()
    )
    return table.assign(
        definition=table.definition.replace(OF_FRRM),
        model=table.model + np.where(table.normalised.eq(True), ", normalised", ""),
        dependence=lambda t: np.where(t.definition == "dp", t.dp, t.eo),
    )


records = pd.concat(
    curves(data, S, seed).assign(task=task, split=seed)
    for task, (data, S) in TASKS.items()
    for seed in range(SPLITS)
)
means = records.groupby(["definition", "task", "model", "r"])[["rmse", "dependence"]].mean()
ends = means.query("r in (0, 1) and model in ('linear', 'kernel', 'frrm')")
print(ends.unstack("r").round(4).to_string())

# %%
STYLES = {
    "linear": (BLUE, "-"),
    "linear, normalised": (BLUE, ":"),
    "kernel": (ORANGE, "-"),
    "kernel, normalised": (ORANGE, ":"),
    "frrm": (GREEN, "-"),
}
for definition, meaning in [("dp", "demographic parity"), ("eo", "equalised odds")]:
    figure, axes = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
    for task, ax in zip(TASKS, axes.flat, strict=True):
        for name, (colour, dashes) in STYLES.items():
            points = means.loc[definition, task, name]
            ax.plot(points.dependence, points.rmse, ".", color=colour, linestyle=dashes, label=name)
        plain = means.loc[definition, task, "kernel", 1]
        ax.plot(plain.dependence, plain.rmse, "k*", markersize=9, label="kernel ridge")
        ax.set_title(task)
        ax.locator_params(axis="x", nbins=4)
    figure.supxlabel(f"Test dependence ({meaning})")
    figure.supylabel("Test RMSE, in sd of the response")
    handles, labels = ax.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=6, frameon=False)

# %% [markdown]
# Over the 25 splits:
#
# - The kernel is more accurate than the linear model on Adult and COMPAS, and a little more on
#   Crime. On NLSY it gains nothing.
# - Equalised odds costs less than demographic parity on every task. On Crime, r = 0 takes the
#   kernel's RMSE from 0.59 to 0.66 under the first, and to 0.90 under the second.
# - **Normalising changes next to nothing:** the dotted curves lie under the solid ones. With a
#   linear kernel on S it only reweights a few directions, and at r = 0 the constraint is the same.
# - **Dependence that is 0 in training is not 0 on test rows.** With race on Adult, whose rare
#   levels have a handful of the 600 rows, r = 0 removes under half of the kernel's test dependence.
# - `frrm` reads S when it predicts, and the others do not. It starts from more dependence, and at r
#   = 0 it is more accurate than linear FACIL on COMPAS and less on Crime.
#
# ## How far fairness moves the weights
#
# On Adult with race sensitive: |ω − ω_OLS| on standardised predictors, for the linear model at
# r = 0. A paired t-test for each feature compares demographic parity with equalised odds. These
# fits are cheap, so the quick run has all 25 splits too. Wild rows are kept, so that both weights
# rest on the same rows.

# %%
data, S = TASKS["Adult: race"]
moves: dict[str, list[pd.Series]] = {"dp": [], "eo": []}
for seed in range(25):
    train = data.sample(600, random_state=seed)
    for definition, found in moves.items():
        settings = {"kernel": "linear", "lambda_": 0, "definition": definition, "outliers": "keep"}
        params = pf.path("facil", "y ~ .", train, sensitive=S, r=[0, 1], **settings).params
        found.append((params.loc[0] - params.loc[1]).abs() * train.std(ddof=0))

# A feature is kept if every split could estimate its weight.
dp, eo = (pd.DataFrame(found).dropna(axis=1) for found in moves.values())
table = pd.DataFrame({"dp": dp.mean(), "eo": eo.mean(), "p": stats.ttest_rel(dp, eo).pvalue})
table["q"] = stats.false_discovery_control(table.p)
table = table.sort_values("dp", ascending=False)
print(table.head(8).round(4))
print(f"dp moves {(table.dp > table.eo).sum()} of {len(table)} weights further than eo does.")
print(f"The two differ for {(table.q < 0.05).sum()} at a false discovery rate of 5%.")

top = table.head(15).iloc[::-1]
figure, ax = plt.subplots(figsize=(7, 4.6), layout="constrained")
for definition, found, shift, colour in [("dp", dp, 0.2, BLUE), ("eo", eo, -0.2, ORANGE)]:
    at, errors = np.arange(len(top)) + shift, found[top.index].sem()
    ax.barh(at, top[definition], 0.4, xerr=errors, color=colour, label=definition)
ax.set_yticks(range(len(top)), [f"{name}{' *' * (q < 0.05)}" for name, q in top.q.items()])
ax.set_xlabel("|ω − ω_OLS| ± standard error (* dp and eo differ)")
ax.legend(frameon=False, loc="lower right")

# %% [markdown]
# Demographic parity moves all 43 weights further than equalised odds does, and the two differ for
# 39. Equalised odds lets the model keep the part of a feature's link with race that runs through
# income. The splits are drawn from one table, so the tests speak of this table and not of a
# population.
