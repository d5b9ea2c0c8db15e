# %% [markdown]
# # nclm against frrm: Communities and Crime
#
# Komiyama's model, `nclm`, and fair ridge regression, `frrm`, bound the same thing: the share of
# the variance of the predictions that the sensitive attributes explain. This page shows how
# differently they get there, and what that does to the error.
#
# The response is the rate of violent crime in US communities, from the 1990 census, the 1990 LEMAS
# survey and the FBI's 1995 Uniform Crime Reports, by way of the UCI repository. The sensitive
# attributes are the shares of Black and of foreign-born residents.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import pyfairml as pf

crime = pf.datasets.load("communities.and.crime").drop(columns=["county", "state", "fold"]).dropna()
formula, sensitive = "ViolentCrimesPerPop ~ .", ["racepctblack", "PctForeignBorn"]
models = ["frrm", "nclm"]

paths = {model: pf.path(model, formula, crime, sensitive=sensitive) for model in models}
print(f"{len(crime):,} communities and {crime.shape[1] - 1 - len(sensitive)} predictors")
print(f"With no bound, the unfairness is {paths['frrm'][1].fairness.value:.3f}")

# %% [markdown]
# ## Coefficient profiles
#
# Both models are least squares to the right of the dotted line. To its left, frrm shrinks the two
# sensitive coefficients and leaves the others alone. nclm shrinks them less, and meets the bound by
# inflating every other coefficient too, which makes the sensitive part a smaller *share*.

# %%
figure, axes = plt.subplots(2, figsize=(8, 7.5), layout="constrained", sharey=True)
for ax, model in zip(axes, models, strict=True):
    paths[model].plot("coefficients", ax=ax)
    ax.set_title(model)

# %%
terms = [*sensitive, "PctKids2Par"]
shown = {model: paths[model].params.loc[[0, 0.02, 0.1, 0.2, 1], terms] for model in models}
print(pd.concat(shown).round(3))

# %% [markdown]
# ## Constraint profiles
#
# `r_squared_S` and `r_squared_U` are the variances of the sensitive part and of the rest, as shares
# of the variance of the response. The unfairness is the first over their sum. frrm holds
# `r_squared_U` at its least-squares value, while nclm pushes it above that.

# %%
figure, axes = plt.subplots(2, figsize=(8, 7.5), layout="constrained", sharey=True)
for ax, model in zip(axes, models, strict=True):
    paths[model].plot("constraints", ax=ax)
    ax.set_title(model)

# %% [markdown]
# ## Cross-validated error
#
# Both models get the same folds, since they share the seed.

# %%
bounds = [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7]
cvs = {
    model: pf.cross_validate(model, formula, crime, sensitive=sensitive, r=bounds, cv=10, runs=2)
    for model in models
}
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for model, cv in cvs.items():
    cv.plot("loss", ax=left, label=model)
    cv.plot("tradeoff", ax=right, label=model)

table = pd.DataFrame({f"{model} RMSE": cv.loss["rmse"] for model, cv in cvs.items()})
for model, cv in cvs.items():
    table[f"{model} unfairness"] = cv.unfairness
print(table.round(4).to_string())

# %% [markdown]
# The models agree at both ends. For middling r, nclm has the lower error: it optimises all
# coefficients under the bound, and frrm only the sensitive ones. That gain is small beside the cost
# of the bound itself.

# %%
cost = table.loc[0.1, "frrm RMSE"] - table.loc[0.7, "frrm RMSE"]
gain = table.loc[0.1, "frrm RMSE"] - table.loc[0.1, "nclm RMSE"]
print(f"At r = 0.1 the bound costs frrm {cost:.4f} of RMSE, and nclm wins back {gain:.4f} of it.")

# %% [markdown]
# Choose nclm when only the error matters. Choose frrm when the coefficients will be read, since
# those of the predictors do not depend on r, or when you need another family or definition of
# fairness.
