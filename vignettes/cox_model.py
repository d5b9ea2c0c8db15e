# %% [markdown]
# # A fair Cox model
#
# Rossi, Berk and Lenihan (1980) followed people released from Maryland prisons for a year, and
# recorded the week of their first arrest. The data come with lifelines. This page builds a risk
# score from financial aid (`fin`), work experience (`wexp`), marriage (`mar`), parole (`paro`) and
# prior convictions (`prio`), and bounds its dependence on age and race.
#
# ## Fit
#
# The response is `Surv(time, status)`. In a Cox model r bounds the share of the variance of the log
# hazard ratio that the sensitive attributes explain.

# %%
import matplotlib.pyplot as plt
import pandas as pd
from lifelines.datasets import load_rossi

import pyfairml as pf

rossi = load_rossi()
formula = "Surv(week, arrest) ~ fin + wexp + mar + paro + prio"
options = {"sensitive": ["age", "race"], "family": "cox"}
fair = pf.fgrrm(formula, rossi, r=0.05, **options)
print(fair.summary())

# %% [markdown]
# ## Hazard ratios
#
# The table below sets the hazard ratios beside those of the ordinary Cox model, which is r = 1. The
# ratios of age and race move towards 1, and the others hardly move.

# %%
free = pf.fgrrm(formula, rossi, r=1, **options)
fits = {"r = 1": free, "r = 0.05": fair}
print(pd.concat({name: res.ratios() for name, res in fits.items()}, axis=1).round(3).to_string())

# %%
path = pf.path(pf.fgrrm, formula, rossi, **options)
print(f"The bound binds below r = {path.binds_below:.3f}")
figure = path.plot("coefficients")

# %% [markdown]
# ## Survival curves
#
# `predict_survival` gives each person's probability of staying free past each week. Averaged within
# age groups, the curves of the ordinary model lie far apart, and those of the fair model close.

# %%
ages = pd.cut(rossi["age"], [0, 20, 26, 99], labels=["up to 20", "21 to 26", "27 and over"])
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained", sharey=True)
arrested = {"observed": rossi["arrest"].groupby(ages, observed=True).mean()}
for ax, (name, res) in zip(axes, fits.items(), strict=True):
    curves = res.predict_survival(rossi, times=range(53)).groupby(ages, observed=True).mean()
    for (group, curve), dashes in zip(curves.iterrows(), ["-", "--", ":"], strict=True):
        ax.step(curve.index, curve, where="post", color="#0072B2", ls=dashes, label=group)
    ax.set(title=name, xlabel="Week")
    arrested[name] = 1 - curves[52]
axes[0].set_ylabel("Mean probability of no arrest")
axes[0].legend(title="Age", frameon=False)

print("Arrested within the year")
print(pd.DataFrame(arrested).round(3))

# %% [markdown]
# The young were in fact arrested more often. A score that may not say so understates their risk and
# overstates that of the old: parity and calibration within groups cannot both hold here.
#
# ## What it costs
#
# Cross-validation stratifies the folds by event, and scores a Cox model by its partial deviance and
# its concordance. The table's `sd`, the spread between folds, is large beside the differences
# between bounds, but all bounds share the same folds, so the trend is clearer than that suggests.

# %%
bounds = [0, 0.05, 0.1, 0.2, 0.3, 0.5, 1]
cv = pf.cross_validate(pf.fgrrm, formula, rossi, r=bounds, cv=4, runs=5, **options)
print(cv.summary())
figure = cv.plot(loss="concordance")

# %% [markdown]
# ## Diagnostics
#
# Under a well-specified model the martingale residuals average zero along the linear predictor, and
# the Cox-Snell curve follows the diagonal. The deviance residuals fall into two bands, one of
# arrests and one of people still free after a year, so their Q-Q plot is not meant to be straight.

# %%
figure = fair.plot()
