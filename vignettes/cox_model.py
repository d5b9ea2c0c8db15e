# %% [markdown]
# # A stratified Cox model, with its diagnostics
#
# Dispenzieri et al. (2012) assayed the kappa and lambda free light chains in the serum of residents
# of Olmsted County aged 50 or more, and followed them until death. Both assays rise with age. This
# page builds a risk score from them, and bounds its dependence on age and sex.
#
# ## Fit
#
# Each year of sampling has its own baseline hazard. Times are in days and many are tied, so we use
# Efron's rule. `r` bounds the share of the variance of the log hazard ratio that age and sex
# explain.

# %%
import numpy as np
import pandas as pd

import pyfairml as pf

people = pf.datasets.load("flchain").query("futime > 0").dropna(subset="creatinine")
people = people.rename(columns={"lambda": "lambda_chain"})
people["year"] = people["sample.yr"].clip(upper=2000).astype(int)  # the last years have few rows
terms = "log(kappa) + log(lambda_chain) + log(creatinine) + mgus + strata(year)"
formula = f"Surv(futime, death) ~ {terms}"
options = {"sensitive": ["age", "sex"], "family": "cox", "ties": "efron"}
fair = pf.fgrrm(formula, people, r=0.1, **options)
print(fair.summary())

# %% [markdown]
# ## What it costs
#
# Age is the strongest predictor of death, so the bound is dear. Cross-validation scores a Cox model
# by its partial deviance and its concordance.

# %%
cv = pf.cross_validate(pf.fgrrm, formula, people, r=[0, 0.1, 0.3, 0.5, 0.7, 1], cv=4, **options)
print(cv.to_frame()[["concordance", "unfairness"]].round(3))

# %% [markdown]
# ## Survival in each group
#
# The thin curves are the model's and the broad ones are Kaplan–Meier's. The score may say little of
# age, so it understates the risk of the old and overstates that of the young: parity and
# calibration within groups cannot both hold here.

# %%
figure = fair.plot("survival")

# %% [markdown]
# `predict_survival` gives one person's chances, with 95% limits. Follow-up of those sampled from
# 2000 on ends before day 4,500, so the data say nothing of their survival then.

# %%
two = people.groupby("year").tail(1).query("year in (1995, 2000)")
print(fair.predict_survival(two, times=[1825, 4500], alpha=0.05).round(3).to_string())

# %% [markdown]
# ## Are the hazards proportional?
#
# The test and the plot use the fit with no bound, since a coefficient that is held back would
# itself look like a trend.

# %%
print(fair.test_proportional_hazards())
figure = fair.plot("schoenfeld", terms=["log(lambda_chain)", "age"])

# %% [markdown]
# The effect of lambda fades with time since the assay. To allow for that, cut each person's
# follow-up at five years, and give the first period a further coefficient. With `id`, a person's
# two rows count as one person in the bound and in the errors. The test then finds no trend in
# lambda, while that in age remains.

# %%
people["person"] = np.arange(len(people))
early = people.assign(start=0, stop=people["futime"].clip(upper=1825))
early["death"] *= early["futime"] <= 1825
late = people.query("futime > 1825").assign(start=1825, stop=lambda rows: rows["futime"])
spells = pd.concat([early, late], ignore_index=True)
logs = np.log(spells["lambda_chain"])
spells["early_lambda"] = (spells["start"] == 0) * (logs - logs.mean())
changing = f"Surv(start, stop, death) ~ {terms} + early_lambda"
refit = pf.fgrrm(changing, spells, r=0.1, id="person", **options)
print(refit.test_proportional_hazards().table.round(3))

# %% [markdown]
# ## Residuals
#
# Under a model that fits, the martingale residuals average zero along the linear predictor, and the
# Cox–Snell curve follows the diagonal. Here they rise at the top, where the old are: the bound
# holds their risk below what the data show.

# %%
figure = fair.plot()
