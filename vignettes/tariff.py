# %% [markdown]
# # A tariff that does not read sex
#
# A motor insurer may not price on sex. Leaving it out of the model is not enough if other rating
# factors stand in for it. This page fits claim frequency and claim severity with `zglm`, which
# limits the correlation of each score with sex and needs no sex to quote a price.
#
# ## The portfolio
#
# The data are simulated. Men in it drive more powerful cars and further, and at equal factors they
# also claim more often.

# %%
import numpy as np
import pandas as pd

import pyfairml as pf

rng, n = np.random.default_rng(0), 20_000
male = rng.random(n) < 0.5
policies = pd.DataFrame(
    {
        "sex": np.where(male, "man", "woman"),
        "power": rng.normal(80 + 20 * male, 20).clip(35).round(),
        "distance": rng.lognormal(2.3 + 0.25 * male, 0.4).round(1),
        "experience": rng.integers(0, 30, n),
        "area": rng.choice(["city", "country", "town"], n),
        "years": rng.uniform(0.2, 1, n).round(2),
    }
)
city = policies["area"] == "city"
rate = 0.06 * policies["distance"] ** 0.5 * np.exp(0.005 * policies["power"] + 0.2 * male)
rate *= np.exp(0.35 * city - 0.03 * policies["experience"]) * rng.gamma(1.5, 1 / 1.5, n)
size = 900 * np.exp(0.008 * policies["power"] - 0.3 * city - 0.015 * policies["experience"])
policies["claims"] = rng.poisson(rate * policies["years"])
policies["cost"] = rng.gamma(2 * policies["claims"], size / 2)
print(policies.groupby("sex")[["years", "claims", "cost"]].sum().round())

# %% [markdown]
# ## Frequency
#
# Counts come with their exposure. Drivers differ in ways that we do not see, so the counts vary
# more than a Poisson's, and we use the negative binomial.

# %%
factors = "power + np.log(distance) + experience + area"
of_counts = {"sensitive": "sex", "family": "negative-binomial", "exposure": "years"}
frequency = pf.zglm(f"claims ~ {factors}", policies, r=0.05, **of_counts)
print(frequency.summary())

# %% [markdown]
# ## Severity
#
# The response is a policy's average claim, weighted by its number of claims, in a Gamma model with
# a log link.

# %%
claimed = policies[policies["claims"] > 0]
of_sizes = {"sensitive": "sex", "family": "gamma", "weights": "claims"}
severity = pf.zglm(f"I(cost / claims) ~ {factors}", claimed, r=0.05, **of_sizes)
print(severity.ratios().round(3))

# %% [markdown]
# ## The price
#
# The pure premium for a year is frequency times severity. The table sets it beside the tariff that
# merely leaves sex out, which is r = 1, and beside a single Tweedie model of the cost.

# %%
quotes = policies.drop(columns="sex").assign(years=1.0)
plain_frequency = pf.zglm(f"claims ~ {factors}", policies, r=1, **of_counts)
plain_severity = pf.zglm(f"I(cost / claims) ~ {factors}", claimed, r=1, **of_sizes)
of_costs = {"sensitive": "sex", "family": "tweedie", "exposure": "years"}
tweedie = pf.zglm(f"cost ~ {factors}", policies, r=0.05, **of_costs)
prices = pd.DataFrame(
    {
        "sex left out": plain_frequency.predict(quotes) * plain_severity.predict(quotes),
        "bounded": frequency.predict(quotes) * severity.predict(quotes),
        "bounded Tweedie": tweedie.predict(quotes),
    }
)
means = prices.groupby(policies["sex"]).mean()
means.loc["ratio"] = means.loc["man"] / means.loc["woman"]
print(means.round(2))

# %% [markdown]
# Power and distance carry most of the difference between the sexes into the tariff that leaves sex
# out. The bound removes most of it, at a cost that an actuary must see: in the frequency model it
# flattens the effect of distance, and reverses that of power. Each of the two models meets its own
# bound, on its own rows; to bound the price itself, use the Tweedie model.
#
# ## Who pays for it
#
# The audit gives each group's observed cost over its expected cost, by exposure. Men now cost more
# than their price and women less, which is what a price that is equal between them means here.

# %%
audit = tweedie.audit()
print(audit.summary())

# %% [markdown]
# The lift curve shows how well each tariff still tells good risks from bad.

# %%
figure = audit.plot("lift")
