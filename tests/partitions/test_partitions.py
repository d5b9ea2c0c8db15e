"""What can be done with partitioned rows, on Dask's own scheduler, and what is refused."""

from functools import partial

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pyfairml as pf
from pyfairml.partitions.rows import Partitions as Parts
from tests.partitioned import TABLE, close, partitioned
from tests.simulate import FAMILIES, SENSITIVE, formula

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")


@pytest.fixture(autouse=True)
def as_on_a_cluster(monkeypatch):
    """Tasks run in this thread, but each must pickle, and none may hold the rows themselves."""
    tasks = Parts.graph

    def pickled(self, *job):
        graph, keys = tasks(self, *job)
        cloudpickle.dumps(graph[keys[-1]][0])
        return graph, keys

    monkeypatch.setattr(Parts, "graph", pickled)
    monkeypatch.setattr(Parts, "__reduce_ex__", lambda *_: pytest.fail("a task holds the rows"))
    with dask.config.set(scheduler="synchronous"):
        yield


def both(model, text, **options):
    options = {"sensitive": SENSITIVE, "r": 0.05, **options}
    return model(text, partitioned(), **options), model(text, TABLE, **options)


def same_tables(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        *({"family": family, "weights": "w"} for family in FAMILIES),
        {"family": "gaussian", "definition": "eo-komiyama"},
        {"family": "gaussian", "definition": "eo-conditional", "r": 0.2},
        {"family": "gaussian", "confidence": 0.95, "lambda_": 0.1},
        {"family": "poisson", "definition": "eo-komiyama", "r": 0.6},
        {"family": "binomial", "definition": "if-berk"},
        {"family": "binomial", "cov_type": "cluster", "groups": "school"},
        {"family": "multinomial", "definition": "sp-variance"},
        {"family": "poisson", "exposure": "w", "r": 0},
        {"family": "cox", "cov_type": "cluster", "groups": "school", "r": 1},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_the_table_and_the_summary_are_those_in_memory(options):
    found, expected = both(pf.fgrrm, formula(options["family"]), **options)
    same_tables(found.tidy(), expected.tidy())
    for member in ("deviance", "llf", "aic", "bic", "lambda_r"):
        close(getattr(found, member), getattr(expected, member))
    close(found.fairness.conf_int(), expected.fairness.conf_int())
    assert "597" in str(found.summary())


def test_a_step_function_fits_but_starts_no_bootstrap():
    found, expected = both(pf.fgrrm, formula("binomial"), definition="eo-komiyama", r=0.5)
    close(found.params, expected.params)
    assert "597" in str(found.summary(inference=False))
    with pytest.raises(pf.FairModelError, match="inference=False"):
        found.summary()


WILD = TABLE.copy()
WILD.loc[277, ["x1", "y"]] = 9999.0
RARE = TABLE.assign(region=TABLE.region.mask((TABLE.event == 0) & (TABLE.index % 150 < 3), "isle"))
# Each person has two rows, in different partitions.
SPLIT = pd.concat(
    [TABLE.assign(start=0.0, time=TABLE.time / 2, status=0), TABLE.assign(start=TABLE.time / 2)]
).reset_index(names="person")


@pytest.mark.parametrize(
    ("model", "text", "table", "options"),
    [
        (pf.frrm, "y ~ x1 + x2", WILD, {}),
        (pf.fgrrm, "event ~ x1 + region", RARE, {}),
        (pf.fgrrm, "cbind(count, w) ~ x1", TABLE, {}),
        (pf.zglm, "time ~ x1 + x2", TABLE, {"family": "gamma", "exposure": "w"}),
        (
            pf.fgrrm,
            "Surv(start, time, status) ~ x1 + strata(w)",
            SPLIT,
            {"family": "cox", "ties": "efron", "id": "person"},
        ),
    ],
    ids=["wild", "separated", "grouped", "zglm", "persons"],
)
def test_rows_that_need_care(model, text, table, options):
    found, expected = (
        model(text, data, sensitive=SENSITIVE, r=0.05, **options)
        for data in (partitioned(table, [0, 0, 200, len(table)]), table)
    )
    same_tables(found.tidy(), expected.tidy())
    assert found.set_aside.equals(expected.set_aside)
    assert len(expected.set_aside) or not (table is WILD or table is RARE)


def test_rows_that_are_kept_are_read_three_times():
    read = []

    def part(start):
        read.append(start)
        return TABLE[start : start + 300]

    data = dd.from_map(part, [0, 300], meta=TABLE[:0])
    pf.fgrrm(formula("binomial"), data, sensitive=SENSITIVE, r=0.05).summary()
    assert read.count(0) == 3


@pytest.mark.parametrize(
    "terms",
    ["bs(x1, df=5) + cr(x2, df=4)", "scale(x1):region + poly(x2, 3)", "C(school) + center(x1)"],
)
def test_transforms_are_learnt_over_all_partitions(terms):
    found, expected = both(pf.frrm, f"y ~ {terms}")
    same_tables(found.tidy(), expected.tidy())
    close(found.predict(TABLE), expected.predict(TABLE))


@pytest.mark.parametrize(
    ("model", "response"),
    [
        (partial(pf.facil, kernel="linear"), "grade"),
        (partial(pf.facil, landmarks=25, kernel="matern", definition="dp"), "event"),
        (pf.gaussian_eo, "y"),
    ],
)
def test_the_kernel_family(model, response):
    found, expected = both(model, f"{response} ~ x1 + x2")
    close(found.predict(TABLE), expected.predict(TABLE))
    close(found.get_prediction(TABLE[1:5]).se, expected.get_prediction(TABLE[1:5]).se)


@pytest.mark.parametrize(("model", "response"), [(pf.fgrrm, "event"), (pf.zlm, "y")])
def test_a_path(model, response):
    found, expected = both(partial(pf.path, model), f"{response} ~ x1 + x2", r=[0, 0.05, 1])
    same_tables(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_an_audit(family):
    fits = both(pf.fgrrm, formula(family), family=family, weights="w")
    found, expected = (res.audit(by=["sex", "age", "region"], permutations=9) for res in fits)
    for table in ("groups", "by_group", "cost", "calibration", "proxies", "dependence"):
        same_tables(getattr(found, table), getattr(expected, table))
    # Where a gap is 0, rounding decides which group is called the highest.
    same_tables(*(audit.gaps.query("estimate > 1e-9") for audit in (found, expected)))


@pytest.mark.parametrize("absent", [[], ["event"]])
def test_an_audit_of_new_partitions(absent):
    res = pf.fgrrm(formula("binomial"), TABLE[:300], sensitive=SENSITIVE, r=0.05)
    new = TABLE[:450].drop(columns=absent)
    options = {"by": ["sex", "count"], "bins": {"count": [1, 3]}, "permutations": 0}
    same_tables(res.audit(partitioned(new), **options).gaps, res.audit(new, **options).gaps)
    with pytest.raises(pf.InputError, match="only the names of columns"):
        res.audit(partitioned(new), by=new.sex)


def test_an_audit_of_a_column_of_scores_with_no_response():
    options = {"prediction": "y", "by": "sex", "permutations": 0}
    same_tables(pf.audit(partitioned(), **options).by_group, pf.audit(TABLE, **options).by_group)


def test_a_report_says_what_it_leaves_out(tmp_path):
    res = pf.fgrrm(formula("binomial"), partitioned(), sensitive="sex", r=0.05)
    res.report(tmp_path / "report.md", permutations=0)
    text = (tmp_path / "report.md").read_text()
    assert "impact ratio" in text.lower()
    assert "these are partitioned" in text


def test_a_cox_model_has_its_baseline():
    found, expected = both(pf.fgrrm, formula("cox"), family="cox")
    close(found.baseline_hazard, expected.baseline_hazard)
    survival = found.predict_survival(partitioned(), [0.5, 2])
    close(survival.compute(), expected.predict_survival(TABLE, [0.5, 2]))


def test_prediction_reads_nothing_until_it_is_computed():
    res, read = pf.fgrrm("grade ~ x1", TABLE, sensitive="age", family="multinomial", r=0.1), []

    def part(start):
        read.append(start)
        return TABLE[start : start + 300]

    lazy = res.predict(dd.from_map(part, [0, 300], meta=TABLE[:0]))
    assert read == []
    same_tables(lazy.compute(), res.predict(TABLE))


def test_a_folder_of_parquet_files_and_a_saved_model(tmp_path):
    TABLE.to_parquet(tmp_path / "rows", partition_cols=["sex"], row_group_size=100)
    found = pf.fgrrm(formula("binomial"), tmp_path / "rows", sensitive=SENSITIVE, r=0.05)
    expected = pf.fgrrm(formula("binomial"), TABLE, sensitive=SENSITIVE, r=0.05)
    assert isinstance(found.predict(), dd.Series)
    close(np.sort(found.predict().compute().dropna()), np.sort(expected.fittedvalues))
    found.save(tmp_path / "model.pfm")
    same_tables(pf.load(tmp_path / "model.pfm").tidy(), expected.tidy())


def test_a_folder_is_read_with_the_missing_codes_of_training(tmp_path):
    coded = TABLE.fillna(-999)
    coded.to_csv(tmp_path / "rows.csv", index=False)
    coded.to_parquet(tmp_path / "rows", partition_cols=["sex"])
    table = pf.read_table(tmp_path / "rows.csv", na_values=[-999])
    res = pf.frrm("y ~ x1 + x2", table, sensitive=SENSITIVE, r=0.05)
    close(np.sort(res.predict(tmp_path / "rows").compute()), np.sort(res.predict(TABLE)))


def test_a_fault_names_its_column_and_partition():
    table = TABLE.assign(x1=TABLE.x1.mask(TABLE.index == 500, np.inf))
    with pytest.raises(pf.InputError, match=r"x1.*partition 6 of 7"):
        pf.frrm("y ~ x1", partitioned(table), sensitive="age", r=0.1)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit(engine="glmnet"),
        lambda fit: fit(definition=lambda model: np.abs(model.alpha).sum()),
        lambda fit: fit().plot(),
        lambda fit: pf.facil(*fit.args, **fit.keywords, landmarks=False),
    ],
)
def test_work_that_needs_all_the_rows_is_refused(call):
    with pytest.raises(pf.FairModelError, match="partitioned"):
        call(partial(pf.frrm, "y ~ x1", partitioned(), sensitive="age", r=0.01))
