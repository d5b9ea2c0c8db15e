"""``pyfairml demo``."""

from argparse import Namespace
from importlib.metadata import distribution

from pyfairml.api.ridge import fgrrm
from pyfairml.cli.console import Console, to_json
from pyfairml.cli.fit import describe
from pyfairml.files import read_table

_FORMULA = "Surv(week, arrest) ~ fin + wexp + mar + paro + prio"
_FILE, _SENSITIVE, _R = "lifelines/datasets/rossi.csv", ["age", "race"], 0.05
_CREDIT = (
    "Rossi, Berk and Lenihan (1980), Money, Work, and Crime: Some Experimental Results, "
    "as shipped with lifelines"
)
_TEXT = """\
A fair Cox model of the weeks until arrest of 432 people released from Maryland prisons.
The predictors are financial aid, work experience, marriage, parole and prior convictions.
Data: {credit}.

    import pyfairml as pf
    from lifelines.datasets import load_rossi

    res = pf.fgrrm("{formula}", load_rossi(),
                   sensitive=["age", "race"], family="cox", r={r})
    print(res.summary())

{summary}

With no bound (r=1), the unfairness due to age and race is {free.fairness.value:.3f}.
The bound brings it to {fair.fairness.value:.3f}, and the concordance goes from \
{free.concordance:.3f} to {fair.concordance:.3f}.
To fit your own file, see pyfairml fit --help."""


def demo(options: Namespace, console: Console) -> None:
    """Fit the Rossi recidivism data with and without a bound."""
    with console.step("Fitting"):
        # The file is found without the seconds that importing lifelines takes.
        table = read_table(str(distribution("lifelines").locate_file(_FILE)))
        fair, free = (
            fgrrm(_FORMULA, table, sensitive=_SENSITIVE, family="cox", r=r) for r in (_R, 1)
        )
        if options.json:
            output = to_json({**describe(fair), "data": _CREDIT})
        else:
            output = _TEXT.format(
                credit=_CREDIT, formula=_FORMULA, r=_R, summary=fair.summary(), fair=fair, free=free
            )
    console.show(output)
