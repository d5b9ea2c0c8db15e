# %% [markdown]
# # A lender's search for a less discriminatory model
#
# A reviewer asks a lender two things. At your approval rate, what is the impact ratio of your
# present model? And is there a model about as accurate, with a better ratio, that does not read the
# protected attribute? This page answers both, writes the report, and gives reason codes.
#
# The data is 1,000 consumer loans (Hofmann's Statlog German Credit Data, UCI repository). The
# protected group is borrowers aged 25 or under, and the lender approves 70% of applicants.
#
# ## The lender's file
#
# The data set has no scores, so gradient boosting stands in for the present model. Each loan is
# scored by trees that did not see it, and that do not read age.

# %%
import tempfile
from pathlib import Path

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import pyfairml as pf

loans = pf.datasets.load("german.credit").drop(columns=["Gender", "Foreign_worker"])
trees = HistGradientBoostingClassifier(max_depth=2, categorical_features="from_dtype")
inputs = loans.drop(columns=["Credit_risk", "Age"])
loans["score"] = cross_val_predict(trees, inputs, loans.Credit_risk, method="predict_proba")[:, 1]
young, decision = "I(Age <= 25)", {"rate": 0.7, "positive": "GOOD"}

# %% [markdown]
# ## Audit the present scores

# %%
present = pf.audit(loans, prediction="score", response="Credit_risk", by=young, **decision)
print(present.summary())

# %% [markdown]
# ## Search for an alternative
#
# `rate_logit` bounds the ratio on its training rows, where r is 1 minus the least ratio allowed.
# The ratio of new applicants is lower, so the bound is chosen by the ratio on the test folds. The
# plot marks the present scores among the candidates.

# %%
search = pf.cross_validate(
    pf.rate_logit,
    "Credit_risk ~ . - score",
    loans,
    sensitive=young,
    definition="impact-ratio",
    r=[0.02, 0.05, 0.1, 0.15, 0.2, 1],
    lambda_=0.02,
    cv=5,
    **decision,
)
print(search.summary())
figure = search.plot("tradeoff", outside={"present model": "score"})
best = search.best(min_ratio=0.85)
print(best.reason)

# %% [markdown]
# ## The alternative
#
# Its summary opens with each group's approval rate, with and without the bound.

# %%
alternative = best.fit()
print(alternative.summary())

# %% [markdown]
# ## The report
#
# Its first page sets the alternative beside the present model and the model with no bound, and says
# how r was chosen. These are the training rows; with more loans, hold some out for the report.

# %%
with tempfile.TemporaryDirectory() as folder:
    alternative.report(Path(folder, "report.html"), loans, outside={"present model": "score"})

# %% [markdown]
# ## Decisions and reason codes
#
# The model scores applicants without their age. A reason is a variable that lowered the
# applicant's probability of being a good risk, against the average of the training rows.

# %%
applicants = loans.drop(columns=["Age", "Credit_risk", "score"])
declined = applicants[alternative.predict(applicants, type="class") == "BAD"]
print(alternative.reasons(declined, top=3).head().to_string())
