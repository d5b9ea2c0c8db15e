"""The default errors beside the bootstrap's, on real data with rare levels and outliers left in.

    python -m benchmarks.bootstrap_agreement [--replicates 500] [adult] [law] [flchain]

The exit status is 1 if a sensitive term's ratio lies outside 0.8 to 1.25.
"""

import argparse
import sys
import warnings

import pyfairml as pf
from benchmarks.measure import print_header, print_row

AIM = 0.8, 1.25
#: Each data set's name, formula, sensitive columns and family.
CASES = {
    "adult": ("adult", "income ~ .", ["sex", "race"], "binomial"),
    "law": ("law.school.admissions", "ugpa ~ .", ["race1", "age"], "gaussian"),
    "flchain": (
        "flchain",
        "Surv(futime, death) ~ kappa + `lambda` + creatinine + mgus",
        ["age", "sex"],
        "cox",
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="data", help=", ".join(CASES))
    parser.add_argument("--replicates", type=int, default=500)
    options, missed = parser.parse_args(), False
    warnings.simplefilter("ignore", pf.FairModelWarning)
    print_header("Data", "Sensitive", "Predictors", "Predictors outside the aim")
    for case in options.cases or CASES:
        name, formula, sensitive, family = CASES[case]
        res = pf.fgrrm(formula, pf.datasets.load(name), sensitive=sensitive, family=family, r=0.05)
        ratios = (res.bse / res.bootstrap(options.replicates).bse).dropna()
        own = ratios[ratios.index.isin(res.sensitive_params.index)]
        others = ratios.drop([*own.index, "Intercept"], errors="ignore")
        inside = others.between(*AIM)
        ranges = (f"{part.min():.2f}–{part.max():.2f}" for part in (own, others[inside]))
        print_row(name, *ranges, ", ".join(f"{k} {v:.2f}" for k, v in others[~inside].items()))
        missed |= not own.between(*AIM).all()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
