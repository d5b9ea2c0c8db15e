"""What a report says. Its figures are drawn, for real, in the first test and in test_formats."""

import html
import re
from dataclasses import dataclass

import numpy as np
import pytest

import pyfairml as pf
from pyfairml.display.report.layout import Format
from tests.every_model import MODELS, fit_named
from tests.families import forms
from tests.simulate import SENSITIVE, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

DATA, NEW = simulate(200), simulate(300, seed=1)
SECTIONS = "summary model groups cost data coefficients audit diagnostics call".split()  # noqa: SIM905


def plain(markup):
    markup = re.sub(r"</?(span|strong)>|\u2060", "", markup)
    return html.unescape(re.sub(r"<[^>]*>", " ", markup))


@dataclass
class Page:
    source: str

    def markup(self, section):
        return re.search(f'<section id="{section}"[^>]*>(.*?)</section>', self.source, re.S)[1]

    def text(self, section):
        return " ".join(plain(self.markup(section)).split())

    def rows(self, section):
        """The cells of the first row that has each label."""
        rows = re.findall(r"<tr[^>]*>(.*?)</tr>", self.markup(section))
        cells = [list(map(plain, re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row))) for row in rows]
        return {row[0]: row[1:] for row in reversed(cells)}

    def refit(self, **scope):
        code = plain(re.search("<code>(.*?)</code>", self.source, re.S)[1])
        exec(code[: code.rindex("res.report(")], scope)
        return scope["res"]


@pytest.fixture
def report(tmp_path, monkeypatch):
    def write(res, *args, drawn=False, **options):
        if not drawn:
            monkeypatch.setattr(Format, "image_of", lambda self, picture: b"")
        if args or res._model.sample:
            options.setdefault("permutations", 0)
        res.report(tmp_path / "report.html", *args, **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_every_section_and_a_call_that_refits_it(name, report):
    res = fit_named(name)
    page = report(res, by="sex", drawn=name in ("cox", "facil-classes"))
    found = re.findall('<section id="(.*?)"', page.source)
    assert [name for name in found if name not in ("warnings", "notes")] == SECTIONS
    assert 'class="omission"' not in page.source
    assert page.source.count("<img") >= 3
    uses = name not in ("zlm", "zlrm", "facil", "facil-outputs")
    said = f"Prediction {'uses' if uses else 'does not use'} the sensitive attributes."
    assert said in page.text("summary")
    other = DATA.assign(age=DATA["age"] + 1)
    assert uses != np.allclose(res.predict(other), res.predict(DATA))
    everything = " ".join(map(page.text, SECTIONS))
    assert not re.search(
        r"\b(is|are) (un)?(fair|lawful|legal|compliant|biased)\b|\bnan\b|-inf\b", everything
    )
    again = page.refit(train=DATA)
    assert again._model.estimator == res._model.estimator
    np.testing.assert_allclose(again.fittedvalues, res.fittedvalues)


def test_the_call_has_every_kind_of_argument(report):
    def spread(fit):
        return float(np.var(fit.S @ fit.alpha) / np.var(fit.eta))

    data = DATA.rename(columns={"age": "age in years"}).assign(w=DATA.index % 3 + 1.0)
    years = np.linspace(1, 2, len(data))
    res = pf.fgrrm(
        "count ~ x1 + np.exp(x2 / 5)",
        data,
        sensitive=["age in years", "sex", "`age in years`:sex"],
        r=0.02,
        family="poisson",
        definition={"sp-variance": 0.5, spread: 0.5},
        lambda_=0.01,
        weights="w",
        weight_type="frequency",
        exposure=years,
    ).bootstrap(10, 7)
    page = report(res, by=["sex", data["region"]], min_size=5)
    again = page.refit(train=data, spread=spread, exposure_values=years)
    np.testing.assert_allclose(again.bse, res.bse)
    assert "by=['sex', by_values], min_size=5" in page.text("call")
    assert "0.5 × the value of the analyst's own function, spread" in page.text("summary")
    assert f"pyfairml {pf.__version__}" in page.text("call")


@pytest.mark.parametrize("name", forms.FORMS)
def test_every_family_is_reported_on_held_out_rows(name, report):
    new = forms.table(200, 3)
    page = report(forms.fit(name, r=0.05), forms.split(new) if name == "persons" else new, by="sex")
    assert 'class="omission"' not in page.source and "Omitting S" in page.rows("summary")[""]
    assert not re.search(r"\b(nan|inf)\b", " ".join(map(page.text, SECTIONS)))
    is_amount = name in ("gamma", "tweedie", "negative-binomial", "inverse link")
    assert ("Ratio of predictions" in page.rows("summary")) == is_amount
    assert ("steeper curve" in page.text("groups")) == is_amount


def test_an_interval_with_no_limits_is_a_dash(report):
    noise = NEW.assign(event=np.random.default_rng(0).integers(2, size=len(NEW)))
    res = pf.fgrrm("event ~ x1", DATA, sensitive="sex", r=0.05)
    assert "interval for the population: -)" in report(res, noise[:60]).text("summary")


def test_the_coefficients_that_the_bound_moved_are_those_of_separate_fits(report):
    bounded, free = (pf.zlrm("event ~ x1 + x2", DATA, sensitive="age", r=r) for r in (0.05, 1))
    rows = report(bounded).rows("model")
    for term in ("x1", "x2"):
        pair = free.params[term], bounded.params[term]
        assert list(map(float, rows[term][:2])) == pytest.approx(pair, abs=1e-4)
        assert (rows[term][2] == "reversed") == (pair[0] * pair[1] < 0)


def test_page_one_has_the_choice_of_r_and_outside_scores(report):
    call = {"sensitive": "sex", "r": [0.02, 0.1, 1], "rate": 0.6, "positive": 0, "cv": 3}
    best = pf.cross_validate("rate_logit", "event ~ x1 + x2", DATA, **call).best(1)
    new = NEW.assign(present=600 - 40 * NEW["x1"])
    page = report(best.fit(), new, outside="present")
    assert best.reason in page.text("summary")
    rates = (new["present"] > new["present"].quantile(0.4)).groupby(new["sex"]).mean()
    rows = page.rows("summary")
    assert rows[""] == ["This model", "Unconstrained", "present"][:: 1 + (best.r == 1)]
    assert rows["Impact ratio, event = 0"][-1].startswith(f"{rates.min() / rates.max():.3f} [")
    mean = 1 - best.fit().predict(new).mean()
    assert page.rows("audit")["Mean prediction"][0].startswith(f"{mean:.3f} [")


def test_a_tightened_bound_is_explained(report):
    res = pf.frrm("y ~ x1 + x2", DATA, sensitive="age", r=0.1, confidence=0.9)
    page = report(res)
    assert "in the population with 90% confidence" in page.text("summary")
    np.testing.assert_allclose(page.refit(train=DATA).params, res.params)


def test_the_figures_are_those_of_the_model_and_of_separate_fits(report):
    def fit(r):
        return pf.fgrrm("event ~ x1 + x2", DATA, sensitive="sex", r=r)

    def gap(res):
        return np.ptp((res.predict(NEW) > 0.4).groupby(NEW["sex"]).mean())

    res = fit(0.003)
    page = report(res, NEW, threshold=0.4, alpha=0.1)
    shown = [float(cell.lstrip("<")) for cell in page.rows("coefficients")["x2"]]
    expected = res.tidy(0.1).set_index("term").drop(columns="role").loc["x2"]
    np.testing.assert_allclose(shown, expected, atol=0.006)
    assert page.rows("summary")["Gap in selection rate"][0].startswith(f"{gap(res):.3f} [")
    assert f"On the 300 rows given it is {res.unfairness(NEW).value:.4f}" in page.text("summary")
    for label, r in {"0": 0, "0.003 (this model)": 0.003, "1 (no bound)": 1}.items():
        other = fit(r)
        loss = -np.log(np.abs(1 - NEW["event"] - other.predict(NEW))).mean()
        unfairness, log_loss, _, _, shown_gap = map(float, page.rows("cost")[label])
        expected = other.fairness.value, loss, gap(other)
        assert (unfairness, log_loss, shown_gap) == pytest.approx(expected, abs=6e-5)


def test_dropped_rows_and_a_bound_exceeded_are_warned_of(report):
    data = DATA.assign(x1=DATA["x1"].mask(DATA.index < 10))
    res = pf.frrm("y ~ x1 + x2", data, sensitive=SENSITIVE, r=0.01)
    new = NEW.assign(x1=NEW["x1"] + NEW["age"], x2=NEW["x2"].mask(NEW.index < 3))
    with pytest.warns(pf.FairModelWarning, match="above the bound of 0.01"):
        page = report(res, new)
    assert "190 observations. Further rows dropped for missing values: 10." in page.text("summary")
    assert (page.rows("data")["x1"], page.rows("data")["x2"]) == (["10"], ["3"])
    assert "ropped" in page.text("warnings")
    assert "above the bound of 0.01" in page.text("warnings")
    assert "In the rows given:" in page.text("warnings")


def test_a_loaded_model_takes_data_or_says_that_it_needs_it(report, tmp_path):
    res = fit_named("cox")
    res.save(tmp_path / "model.pfm")
    loaded, whole = pf.load(tmp_path / "model.pfm"), report(res, by="sex")
    with pytest.warns(pf.FairModelWarning, match="pass them as data="):
        page = report(loaded)
    for section in ("model", "data", "coefficients"):
        assert page.text(section) == whole.text(section)
    assert "leaves out the audit" in page.text("summary") and "data=" not in page.text("summary")
    with pytest.raises(pf.FairModelError, match="data="):
        report(loaded, by="sex")
    with pytest.warns(pf.FairModelWarning, match="cost along r.*training rows"):
        page = report(loaded, NEW, by="sex")
    assert "Concordance" in page.rows("audit")
    page = report(loaded, DATA, by="sex")
    assert 'class="omission"' not in page.source
    assert page.rows("audit") == whole.rows("audit")


def test_rows_without_a_response_leave_stated_gaps(report):
    page = report(fit_named("binomial"), NEW.drop(columns="event"), by="sex")
    assert "Selection rate" in page.rows("audit")
    assert "needs the response" in page.text("cost")
    assert 'id="diagnostics"' not in page.source


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("report.pdf", {}, "print the HTML"),
        ("report", {}, r"\.html, \.tex or \.md"),
        ("absent/report.html", {}, "does not exist"),
        ("report.html", {"treshold": 0.3}, "Did you mean 'threshold'"),
        ("report.html", {"threshold": 30}, "probability"),
        ("report.html", {"title": 3}, "title must be text"),
        ("old.md", {"by": "nobody"}, "nobody"),
    ],
)
def test_a_bad_request_writes_nothing(name, options, message, tmp_path):
    (tmp_path / "old.md").write_text("kept")
    with pytest.raises(pf.InputError, match=message):
        fit_named("binomial").report(tmp_path / name, **options)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old.md": "kept"}


def test_the_input_is_never_overwritten(tmp_path):
    DATA.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "report.html").symlink_to(tmp_path / "rows.csv")
    with pytest.raises(pf.InputError, match="would overwrite"):
        fit_named("binomial").report(tmp_path / "report.html", tmp_path / "rows.csv")
    with pytest.raises(pf.InputError, match="the file to write first"):
        fit_named("binomial").report(DATA)


def test_a_report_in_the_way_of_its_figures_is_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(Format, "image_of", lambda self, picture: b"")
    for name in ("report.md", "report_files"):
        (tmp_path / name).write_text("kept")
    with pytest.raises(pf.InputError, match="Cannot make the folder"):
        fit_named("zlm").report(tmp_path / "report.md", permutations=0)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept", "kept"]


def test_the_call_repeats_a_bootstrap_of_clusters(report):
    schools = DATA.index.to_numpy() // 5
    res = pf.frrm("y ~ x1", DATA, sensitive="sex", r=0.05).bootstrap(12, 3, groups=schools)
    again = report(res).refit(train=DATA, groups_values=schools)
    np.testing.assert_array_equal(again.bse, res.bse)


def test_the_call_repeats_a_bootstrap_in_which_replicates_failed(report):
    train = DATA.assign(count=(DATA.index < 1) * 3)  # a third of the resamples have no event
    res = pf.fgrrm("count ~ x1", train, sensitive="age", r=1, family="poisson").bootstrap(20, 3)
    assert "of 20 bootstrap replicates failed" in " ".join(str(res.summary()).split())
    again = report(res).refit(train=train)
    np.testing.assert_array_equal(again.bse, res.bse)
