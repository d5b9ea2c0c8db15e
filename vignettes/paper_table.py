# %% [markdown]
# # From data to a table for a paper
#
# Who passes the bar exam? This fits a logistic model to the Law School Admission Council's survey
# of US law students, with race and gender sensitive, and reports it beside the model with no bound.

# %%
import pyfairml as pf

law = pf.datasets.load("law.school.admissions")
formula, sensitive = "bar ~ lsat + ugpa + fam_inc + fulltime", ["race1", "gender"]

free = pf.fgrrm(formula, law, sensitive=sensitive, r=1)
fair = pf.fgrrm(formula, law, sensitive=sensitive, r=0.05)
print(fair.summary())

# %% [markdown]
# ## Hold the bound beyond the sample
#
# The bound is met exactly on these rows, so in the population it fails about half the time.
# `confidence=0.95` fits to a tighter bound, whose one-sided upper limit is 0.05.

# %%
sure = pf.fgrrm(formula, law, sensitive=sensitive, r=0.05, confidence=0.95)
for name, res in {"r = 0.05": fair, "with confidence": sure}.items():
    low, high = res.fairness.conf_int(alpha=0.1)
    print(f"{name}: unfairness {res.fairness.value:.4f}, 90% interval {low:.4f} to {high:.4f}")

# %% [markdown]
# ## Test, and put the effects on a scale that readers know
#
# A factor needs one joint test, not one test for each level. Marginal effects are changes in the
# probability of passing, with every other variable held as it is.

# %%
print(fair.wald_test_terms())
print(fair.ratios().round(3))
print(fair.get_margeff().summary())

# %% [markdown]
# The coefficient and the marginal effect of a race can differ in sign. The coefficient is the whole
# difference in log odds between groups, which the bound shrinks. The marginal effect compares
# people with the same scores: to close a gap that comes through the scores, the model must credit
# the group whose scores are lower. `raw_params` shows the same thing. Report both.
#
# ## Check the errors by the bootstrap
#
# Each replicate redoes the first stage and the search for the penalty. The sandwich errs on the
# large side for the sensitive coefficients, whose variance is the larger of two estimates.

# %%
resampled = fair.bootstrap(199)
print((fair.bse / resampled.bse).round(2).rename("sandwich / bootstrap"))

# %% [markdown]
# ## The table and its figure

# %%
table = pf.compare(
    {"No bound": free, "r = 0.05": fair, "With confidence": sure},
    estimates="ratios",
    errors="ci",
    terms={"race1": "Race", "gender": "Gender", "lsat": "LSAT score", "ugpa": "Undergraduate GPA"},
    title="Odds of passing the bar exam",
)
print(table)
table.plot()

# %% [markdown]
# `as_latex()` gives a table for `\input`, with the notes that say what the intervals cover.
# `as_html()`, `as_markdown()` and `as_csv()` give the other forms.

# %%
print(table.as_latex())
