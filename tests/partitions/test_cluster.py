"""On a cluster of processes, every model equals its fit in memory."""

import os
import threading
from functools import partial

import dask.dataframe as dd
import pandas as pd
import pytest

import pyfairml as pf
from pyfairml.rows.rows import Rows
from tests.partitioned import TABLE, close, partitioned
from tests.simulate import FAMILIES, RESPONSES, SENSITIVE

pytestmark = [
    pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning"),
    pytest.mark.usefixtures("cluster"),
]

MODELS = {
    **{name: (partial(pf.fgrrm, family=name), RESPONSES[name]) for name in FAMILIES},
    "if-berk": (partial(pf.frrm, definition="if-berk", weights="w"), "y"),
    "nclm": (partial(pf.nclm, lambda_=0.5), "y"),
    "zlm": (pf.zlm, "y"),
    "zlrm": (pf.zlrm, "event"),
    "facil": (partial(pf.facil, landmarks=30), "y"),
}


def fit(name, data):
    model, response = MODELS[name]
    return model(f"{response} ~ x1 + x2 + region", data, sensitive=SENSITIVE, r=0.05)


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_equals_the_one_in_memory(name):
    found, expected = fit(name, partitioned()), fit(name, TABLE)
    assert found.nobs == expected.nobs == 597
    close(found.fairness.value, expected.fairness.value)
    close(found.predict(partitioned()).compute(), expected.predict(TABLE))
    if name != "facil":
        assert found.params.index.equals(expected.params.index)
        close(found.params, expected.params)
        close(found.bse, expected.bse)


@pytest.mark.parametrize("family", ["binomial", "cox"])
def test_a_worker_is_lost_in_the_middle_of_a_fit(family, cluster, monkeypatch):
    from pyfairml.partitions import tasks as parts

    def workers():
        return set(cluster.scheduler_info()["workers"])

    def kill_later():
        threading.Timer(0.02, os._exit, [1]).start()

    cluster.wait_for_workers(2)
    before, passes, compute = workers(), [], parts.compute

    def compute_and_kill(graph, keys):
        passes.append(keys)
        if len(passes) == 5:
            busiest = max(cluster.has_what().items(), key=lambda held: len(held[1]))
            assert busiest[1]  # it holds partitions, which die with it
            cluster.run(kill_later, workers=[busiest[0]])
        return compute(graph, keys)

    monkeypatch.setattr(parts, "compute", compute_and_kill)
    found, expected = fit(family, partitioned()), fit(family, TABLE)
    close(found.params, expected.params)
    close(found.bse, expected.bse)
    assert len(passes) > 7
    assert len(before - workers()) == 1


def test_only_a_bounded_sample_of_rows_comes_back_to_the_client(monkeypatch):
    import cloudpickle

    from pyfairml.partitions import tasks as parts

    compute, sizes = parts.compute, []

    def measured(graph, keys):
        found = compute(graph, keys)
        sizes.append(len(cloudpickle.dumps(found)))
        return found

    monkeypatch.setattr(parts, "compute", measured)
    glimpse = Rows.glimpse
    monkeypatch.setattr(Rows, "glimpse", lambda rows, *_: glimpse(rows, 500))
    largest = []
    for copies in (10, 40):
        table = pd.concat([TABLE] * copies, ignore_index=True)
        table["time"] += table.index * 1e-9
        sizes.clear()
        assert fit("binomial", dd.from_pandas(table, 3)).bse.notna().all()
        assert fit("cox", dd.from_pandas(table, 3)).bse.notna().all()
        largest.append(max(sizes))
    assert largest[1] < min(2 * largest[0], 8 * len(table))
