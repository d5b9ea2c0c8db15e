# %% [markdown]
# # Getting started
#
# A clinic wants to score how far a patient's diabetes will progress in a year, and wants that score
# to lean as little on age and sex as it can afford. This page fits such a model, reads it, chooses
# its bound and applies it to new patients.
#
# The data, from Efron, Hastie, Johnstone and Tibshirani (2004), *Least Angle Regression*, come with
# scikit-learn, so nothing is downloaded. `bp` is blood pressure; `s3` and `s5` are blood tests.

# %%
from sklearn.datasets import load_diabetes

import pyfairml as pf

patients = load_diabetes(as_frame=True, scaled=False).frame
patients = patients.rename(columns={"target": "progression"})
patients["sex"] = patients["sex"].astype(int).astype("category")
train = patients.sample(frac=0.75, random_state=0)
new = patients.drop(train.index)
print(train[["progression", "age", "sex", "bmi", "bp", "s3", "s5"]].head())

# %% [markdown]
# ## Fit a model with a bound
#
# The formula holds the predictors, and `sensitive` the attributes whose influence is limited. `r`
# is the largest share of the variance of the predictions that those attributes may explain: 0
# allows none, and 1 is ordinary least squares.

# %%
formula, sensitive = "progression ~ bmi + bp + s3 + s5", ["age", "sex"]
fair = pf.frrm(formula, train, sensitive=sensitive, r=0.02)
print(fair.summary())

# %% [markdown]
# The bound *binds* when the ordinary model would break it. The coefficients of age and sex are then
# shrunk until it holds exactly. Those of the predictors do not move, because each predictor enters
# as what is left of it after regression on age and sex.

# %%
ordinary = pf.frrm(formula, train, sensitive=sensitive, r=1)
for name, res in [("r = 1", ordinary), ("r = 0.02", fair)]:
    print(f"{name:9} unfairness {res.fairness.value:.3f}   R² {res.rsquared:.3f}")

# %% [markdown]
# That step is why the model needs the sensitive attributes. Leaving them out is no substitute,
# since the predictors carry them back in. These are their correlations with age:

# %%
print(train[["bmi", "bp", "s3", "s5"]].corrwith(train["age"]).round(2).to_string())

# %% [markdown]
# ## Check it
#
# `plot()` draws the usual diagnostics, then the predictions in each sensitive group.

# %%
figure = fair.plot()

# %% [markdown]
# ## Choose r
#
# A path refits the model along a grid of r. It shows where the bound starts to matter.

# %%
bounds = [0, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.15]
path = pf.path(pf.frrm, formula, train, sensitive=sensitive, r=bounds)
figure = path.plot("constraints")

# %% [markdown]
# Cross-validation gives the price of each bound on rows that the model has not seen. The bound
# holds on training rows alone. A test fold can show more unfairness than r, because a small sample
# shows some by chance, so this uses a few large folds and repeats them.

# %%
cv = pf.cross_validate(pf.frrm, formula, train, sensitive=sensitive, r=bounds, cv=3, runs=5)
print(cv.summary())
figure = cv.plot()

# %% [markdown]
# `best` takes the most accurate model within a limit on the test unfairness, and `fit` refits it to
# all the training rows.

# %%
best = cv.best(max_unfairness=0.06)
chosen = best.fit()
print(best)

# %% [markdown]
# ## Use it
#
# Predictions keep the index of the new rows, and can come with intervals.

# %%
print(chosen.get_prediction(new).summary_frame().head().round(1))

# %% [markdown]
# Measure the unfairness again on those rows. With so few of them, its interval is wide.

# %%
held_out = chosen.unfairness(new)
low, high = held_out.conf_int()
print(f"Unfairness on {len(new)} new rows: {held_out.value:.3f} (95%: {low:.3f} to {high:.3f})")
