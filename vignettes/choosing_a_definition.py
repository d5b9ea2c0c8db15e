# %% [markdown]
# # Choosing a definition and r
#
# r bounds a statistic of the model. A reviewer usually asks about something else: how many people
# in each group are selected. This page connects the two on Adult, an extract of the 1994 US census
# from the UCI repository. The response is whether income exceeds $50,000, sex is sensitive, and a
# person is "selected" when the predicted probability is above one half.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pyfairml as pf

adult = pf.datasets.load("adult").drop(columns="education_num")  # it repeats education
formula, male, high = "income ~ .", adult["sex"] == "Male", adult["income"] == ">50K"


def gaps(res: pf.Results) -> pd.Series:
    """What a model does to men and women. Each gap is the men's figure less the women's."""
    probability = res.predict()
    selected = probability > 0.5
    return pd.Series(
        {
            "women selected": selected[~male].mean(),
            "men selected": selected[male].mean(),
            "selection gap": selected[male].mean() - selected[~male].mean(),
            "probability gap": probability[male].mean() - probability[~male].mean(),
            "true-positive gap": selected[male & high].mean() - selected[~male & high].mean(),
            "accuracy": (selected == high).mean(),
        }
    )


print(f"High incomes: {high[male].mean():.1%} of men and {high[~male].mean():.1%} of women")

# %% [markdown]
# ## What each definition means
#
# The ridge models write the linear predictor as η = a + Sα + Uβ, where S holds the sensitive
# attributes and U the predictors' residuals on them. Every definition is met by shrinking α. They
# differ in what they measure, and so in where the shrinking stops.
#
# - **`sp-variance`**, statistical parity, bounds the share of the variance of η that S explains.
#   Choose it when scores should not differ between groups.
# - **`sp-komiyama`**, the default and R's, is the same for Gaussian and Cox models. In the other
#   families it bounds S's share of the deviance that the model saves, which is far stricter.
# - **`eo-conditional`**, equality of opportunity, regresses η on y and S, and bounds S's share of
#   what they explain. Choose it when scores may differ as far as outcomes do.
# - **`eo-komiyama`**, R's form of that, bounds the share that S takes when it enters before y.
# - **`if-berk`**, individual fairness, measures how far S separates the scores of pairs of people,
#   weighted by how their outcomes differ. r is a share of that in the model with no bound.
#
# The same r therefore means a different model under each. (`eo-komiyama` is left out here: for
# classes it is a step function of the coefficients.)

# %%
definitions = ["sp-variance", "sp-komiyama", "eo-conditional", "if-berk"]
bounds = [0, 0.005, 0.01, 0.02, 0.05, 1]
paths = {
    "sp-variance": pf.path(
        "fgrrm", formula, adult, sensitive="sex", definition="sp-variance", r=bounds
    )
}
for name in definitions[1:]:
    paths[name] = pf.path("fgrrm", formula, adult, sensitive="sex", definition=name, r=[0.05, 1])

table = pd.DataFrame({name: gaps(path[0.05]) for name, path in paths.items()})
table.loc["unfairness"] = [path[0.05].fairness.value for path in paths.values()]
table.loc["unfairness with no bound"] = [path[1].fairness.value for path in paths.values()]
print("At r = 0.05")
print(table.round(3).to_string())

# %% [markdown]
# ## What r does to a real gap
#
# Zafar's `zlrm` takes another route. It never reads sex when it predicts, and its r bounds the
# *correlation* of η with sex. The square of a correlation is a share of variance, so its r is
# comparable with the square root of that of `sp-variance`.

# %%
ridge = paths["sp-variance"]
zafar = pf.path("zlrm", formula, adult, sensitive="sex", r=[0, 0.1, 0.2, 1])
along = {
    "fgrrm": pd.DataFrame({r: gaps(ridge[r]) for r in ridge}).T,
    "zlrm": pd.DataFrame({r: gaps(zafar[r]) for r in zafar}).T,
}
print(pd.concat(along, names=["model", "r"]).round(3).to_string())

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for (name, found), colour, marker in zip(along.items(), ["#0072B2", "#D55E00"], "os", strict=True):
    left.plot(found["selection gap"], found["accuracy"], color=colour, marker=marker, label=name)
    right.plot(found["selection gap"], found["true-positive gap"], color=colour, marker=marker)
left.set(xlabel="Gap in selection rates", ylabel="Accuracy", xlim=(0, None))
right.set(xlabel="Gap in selection rates", ylabel="Gap in true-positive rates", xlim=(0, None))
right.axhline(0, color="grey", lw=0.8)
left.legend(frameon=False)

for name, found in along.items():
    before, after = found.loc[1, "selection gap"], found.loc[0, "selection gap"]
    print(f"{name} at r = 0 takes the gap in selection rates from {before:.2f} to {after:.2f}")

# %% [markdown]
# ## What r does not promise
#
# **r = 0 does not equalise selection rates.** It bounds a share of variance. At r = 0 men and women
# have the same *mean* score, but selection depends on the upper tail, and the shapes still differ.

# %%
score = ridge[0].linear_predictor
print(score.groupby(adult["sex"], observed=True).describe(percentiles=[0.5, 0.75, 0.9]).round(2))

edges = np.linspace(-9, 5, 57)
figure, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
for name, rows, colour, dashes in [
    ("Women", ~male, "#0072B2", "-"),
    ("Men", male, "#D55E00", "--"),
]:
    density = np.histogram(score[rows], edges)[0] / np.diff(edges) / rows.sum()
    ax.stairs(density, edges, color=colour, ls=dashes, lw=1.6, label=name)
ax.axvline(0, color="black", lw=0.8, ls=":", label="Selected to the right")
ax.set(xlabel="Linear predictor at r = 0", ylabel="Density")
ax.legend(frameon=False)

# %% [markdown]
# **Decorrelation is linear.** It removes the correlation of each predictor with the sensitive
# columns that you name, and nothing else. With `sensitive="age"`, η is uncorrelated with age, yet
# it still rises and falls with it. Name the shape too: a spline here, or `"sex:race"` for an
# intersection.

# %%
decades = pd.cut(adult["age"], [16, 25, 35, 45, 55, 65, 90])
by_age = {
    term: pf.fgrrm(formula, adult, sensitive=term, r=0).linear_predictor
    for term in ["age", "bs(age, df=5)"]
}
print("Mean linear predictor at r = 0")
print(pd.DataFrame(by_age).groupby(decades, observed=True).mean().round(2))

# %% [markdown]
# **One gap closes as another opens.** Men and women have high incomes at different rates in these
# data. As the selection rates draw together, the gap in true-positive rates passes through zero and
# turns against men, as the right-hand plot above shows. No r closes both.
#
# **The bound holds on the training rows.** On others it is an estimate. Check it with
# `res.unfairness(new)` or `pf.cross_validate`, or fit with `confidence=0.95` to leave a margin.
#
# ## How to choose
#
# 1. Decide which gap matters, and how large it may be, before you fit.
# 2. Take the definition that aims at it: statistical parity for selection rates, equality of
#    opportunity for error rates. If the sensitive attributes may not be used in a decision, take
#    `zlrm` or `facil`. To bound the gap in selection rates itself, take `rate_logit`.
# 3. Fit a path, and measure that gap along it, as `gaps` does here and `res.audit` does in full.
# 4. Take the largest r that meets your limit on held-out rows, and report the gap beside r.
