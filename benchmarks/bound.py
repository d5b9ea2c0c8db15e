"""How well the bound holds on samples of Adult, which are separated: python -m benchmarks.bound.

A figure is the worst over the samples of the dependence of η on sex and race, as a multiple of the
aim in docs/bound.md, both among the rows whose levels have both outcomes and among all the rows.
"""

import warnings

import numpy as np

import pyfairml as pf
from benchmarks.measure import print_header, print_row
from tests.hard_data import over_aim

SIZES, N_SAMPLES, R, SENSITIVE = (300, 1000, 5000), 10, 0.05, ["sex", "race"]
FACTORS = ["workclass", "occupation", "marital_status", "relationship"]
MODELS = {
    "sp-komiyama": (pf.fgrrm, {}),
    "sp-variance": (pf.fgrrm, {"definition": "sp-variance"}),
    "zlrm": (pf.zlrm, {}),
}


def main() -> None:
    """Print a row for each size of sample."""
    warnings.simplefilter("ignore", pf.FairModelWarning)
    adult = pf.datasets.load("adult").drop(columns=["education", "capital_gain"])
    adult["race"] = adult["race"] == "White"
    print_header("Rows", *MODELS, "Largest coefficient", "Most rows set aside")
    for size in SIZES:
        worst, largest, most = dict.fromkeys(MODELS, 0.0), 0.0, 0
        for seed in range(N_SAMPLES):
            table = adult.sample(size, random_state=seed)
            kinds = [
                table.groupby(f, observed=True)["income"].transform("nunique") for f in FACTORS
            ]
            for name, (model, options) in MODELS.items():
                fit = model("income ~ .", table, sensitive=SENSITIVE, r=R, **options)
                for rows in (np.min(kinds, axis=0) > 1, np.ones(size, bool)):
                    worst[name] = max(worst[name], over_aim(fit, table, rows, R, SENSITIVE))
                largest, most = max(largest, fit.params.abs().max()), max(most, len(fit.set_aside))
        print_row(f"{size:,}", *(f"{x:.2f}" for x in worst.values()), f"{largest:.1f}", most)


if __name__ == "__main__":
    main()
