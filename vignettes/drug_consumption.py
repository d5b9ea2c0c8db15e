# %% [markdown]
# # A multinomial model: drug consumption
#
# An online survey asked people when they last took each of several drugs, and scored their
# personalities (UCI repository, data set 373). This page models the use of LSD from education and
# those scores, with age, gender and race as sensitive attributes and r = 0.05, and shows what
# changes from the model with no bound.
#
# ## Merge the rare levels
#
# A multinomial model has a coefficient for each level and class. Where a level has nobody in some
# class, that coefficient rests on a prior and not on the data. Merging levels avoids that, and
# makes the tables easier to read.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import pyfairml as pf


def merged(column: pd.Series, labels: list[str]) -> pd.Categorical:
    """The column with a new label for each of its levels, in their order."""
    values = [labels[code] for code in column.cat.codes]
    return pd.Categorical(values, categories=list(dict.fromkeys(labels)))


survey = pf.datasets.load("drug.consumption")
survey["LSD"] = merged(
    survey["LSD"], ["never", *["over a year ago"] * 2, "last year", *["last month"] * 3]
)
survey["Age"] = merged(survey["Age"], ["18-24", "25-34", *["35+"] * 4])
survey["Education"] = merged(
    survey["Education"], [*["school"] * 4, *["college"] * 2, *["degree"] * 3]
)
survey["Race"] = pd.Categorical.from_codes(
    (survey["Race"] != "White").astype(int), ["White", "other"]
)
print(pd.crosstab(survey["Age"], survey["LSD"]))

# %% [markdown]
# ## Fit

# %%
formula = "LSD ~ Education + Nscore + Escore + Oscore + Ascore + Cscore + Impulsive + SS"
options = {"sensitive": ["Age", "Gender", "Race"], "family": "multinomial"}
fair = pf.fgrrm(formula, survey, r=0.05, **options)
free = pf.fgrrm(formula, survey, r=1, **options)
fits = {"r = 1": free, "r = 0.05": fair}
for name, res in fits.items():
    print(f"{name:9} unfairness {res.fairness.value:.3f}   deviance {res.deviance:,.0f}")

# %% [markdown]
# ## What changes in the coefficients
#
# There is a column for each class, and each row sums to zero. The sensitive coefficients shrink to
# a small part of their size: in this family the default definition is a share of deviance, which is
# much stricter than a share of variance (`definition="sp-variance"`) at the same r.

# %%
print(pd.concat({name: res.sensitive_params for name, res in fits.items()}).round(3))

# %% [markdown]
# The predictors' coefficients are not penalised. They move much less, and only because the
# likelihood is not quadratic. Openness to experience (`Oscore`) and sensation seeking (`SS`) point
# towards recent use in both models.

# %%
print(pd.concat({name: res.params.loc[["Oscore", "SS"]] for name, res in fits.items()}).round(3))

# %% [markdown]
# The path shows every bound between the two, with a panel for each class.

# %%
path = pf.path(pf.fgrrm, formula, survey, **options)
figure = path.plot("coefficients")

# %% [markdown]
# ## What changes in the predictions
#
# With no bound, the young and the men are given far higher probabilities of recent use. At r = 0.05
# the groups get nearly the same probabilities.

# %%
figure, axes = plt.subplots(2, 2, figsize=(11, 5.5), layout="constrained")
for row, (name, res) in zip(axes, fits.items(), strict=True):
    res.plot("groups", by=["Age", "Gender"], ax=row)
    for ax in row:
        ax.set_title(f"{ax.get_title()}, {name}")

recent = ["last year", "last month"]
shares = pd.DataFrame({name: res.predict()[recent].sum(axis=1) for name, res in fits.items()})
shares.insert(0, "observed", survey["LSD"].isin(recent))
print("Use within the last year")
print(
    pd.concat(
        {by: shares.groupby(survey[by], observed=True).mean() for by in ["Age", "Gender"]}
    ).round(3)
)

# %% [markdown]
# The groups really do differ, as the first column shows. Parity therefore costs calibration within
# groups: the fair model predicts too little recent use for the young, and too much for the old.
#
# ## What it costs
#
# On test folds the log loss rises, and the fair model almost never picks the two classes of recent
# use, as their recall and the confusion matrix show.

# %%
cv = pf.cross_validate(pf.fgrrm, formula, survey, r=[0.05, 1], cv=5, **options)
losses = [
    "log_loss",
    "accuracy",
    "auc",
    *(f"recall[{level}]" for level in survey["LSD"].cat.categories),
]
print(cv.loss[losses].T.round(3))

# %%
figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
for ax, (name, res) in zip(axes, fits.items(), strict=True):
    res.plot("confusion", ax=ax)
    ax.set_title(f"Training rows, {name}")
