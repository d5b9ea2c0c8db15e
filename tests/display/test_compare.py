import shutil
import subprocess
from functools import cache
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.display.test_tables import Page
from tests.oracle import fit
from tests.simulate import SENSITIVE, simulate

TABLE = simulate()
AWKWARD = ["<script>", "a_b & 5%", "$x$", "r[T.$y$ <b>]"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@cache
def models():
    return {
        "free": fit("binomial", TABLE, r=1),
        "fair": fit("binomial", TABLE, "x1 + x2", r=0.05),
        "blind": fit("binomial", TABLE, r=0),
    }


@cache
def awkward():
    table = TABLE.rename(columns={"x1": "a_b & 5%", "x2": "$x$"})
    table["r"] = np.where(table.region == "west", "$y$ <b>", "#1")
    res = pf.frrm("y ~ `a_b & 5%` + `$x$` + r", table, sensitive=SENSITIVE, r=0.05)
    return pf.compare({"<script>": res, "_b": res}, title="100% {fair}")


def lines(comparison, label):
    """The cells of a labelled row, and of the one under it."""
    rows = comparison.tables[0].data
    at = [row[0] for row in rows].index(label)
    return rows[at][1:], rows[min(at + 1, len(rows) - 1)][1:]


def test_estimates_errors_and_stars():
    table = pf.compare(models())
    for k, res in enumerate(models().values()):
        for term in res.bse.dropna().index:
            top, under = lines(table, term)
            stars = "*" * sum(res.pvalues[term] < level for level in (0.1, 0.05, 0.01))
            assert (top[k], under[k]) == (
                f"{res.params[term]:.3f}{stars}",
                f"({res.bse[term]:.3f})",
            )
    assert [cells[1] for cells in lines(table, "region[T.west]")] == ["", ""]
    assert [cells[2] for cells in lines(table, "age")] == ["0", "(-)"]


def test_fairness_and_fit():
    table, fits = pf.compare(models()), models().values()
    assert lines(table, "Family")[0] == ["binomial"] * 3
    assert lines(table, "Bound")[0] == ["none", "0.05", "0"]
    assert lines(table, "Bound binds")[0] == ["", "yes", "yes"]
    assert lines(table, "Unfairness")[0] == [f"{res.fairness.value:.3f}" for res in fits]
    assert lines(table, "AIC")[0] == [f"{res.aic:.1f}" for res in fits]


def test_options():
    res = models()["free"]
    terms = {"region": "Region", "x1": "First"}
    table = pf.compare([res], estimates="ratios", errors="ci", stars=False, terms=terms, decimals=2)
    ratio, low, high, _ = res.ratios().loc["x1"]
    assert lines(table, "First") == ([f"{ratio:.2f}"], [f"[{low:.2f}, {high:.2f}]"])
    assert list(table.tidy()["term"]) == ["Region[T.north]", "Region[T.west]", "First"]
    assert "odds ratios, with 95% intervals" in table.notes[0]
    assert_allclose(pf.compare([res], estimates="raw_params").tidy()["std_error"], res.raw_bse)
    effects = pf.compare([res], estimates="margeff").tidy()
    assert_allclose(effects["estimate"], res.get_margeff().margeff)


def test_models_of_different_kinds_say_what_differs():
    table = pf.compare(
        {
            "classes": fit("multinomial", TABLE, r=0.05),
            "kernel": pf.facil("y ~ x1 + x2", TABLE[:100], sensitive=SENSITIVE, r=0.05),
            "resampled": fit("gaussian", TABLE, r=0.05).bootstrap(40),
        }
    )
    notes = " ".join(table.notes)
    assert "average marginal effects for kernel" in notes
    assert "bootstrap, 40 resamples, seed 0 for resampled" in notes
    assert "not on one scale" in notes
    assert "cannot be compared" in notes
    assert "grade = c: Predictors" in str(table)


def test_names_stay_text():
    table = awkward()
    rendered = MarkdownIt().enable("table").render(table.as_markdown())
    for page in (Page(table.as_html()), Page(rendered)):
        assert set(AWKWARD) <= set(page.texts)
        assert not {"script", "b"} & set(page.tags)
    assert all(name in str(table) for name in AWKWARD)
    assert r"\caption{100\% \{fair\}}\label{tab:a}" in table.as_latex("tab:a")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no TeX")
def test_latex_compiles(tmp_path):
    long = pf.compare([fit("multinomial", TABLE, r=0.05)])
    body = [awkward().as_latex("tab:a"), long.as_latex(), models()["blind"].summary().as_latex()]
    assert "longtable" in body[1]
    start = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "t.tex").write_text("\n".join([start, *body, r"\end{document}"]), encoding="utf-8")
    for command in (["pdflatex", "-halt-on-error", "t.tex"], ["pdftotext", "-layout", "t.pdf"]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    text = (tmp_path / "t.txt").read_text(encoding="utf-8")
    for shown in ("<script>", "b & 5%", "100% {fair}", "grade = c: Predictors", "Bound binds"):
        assert shown in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: pf.compare([]), "list of fitted models"),
        (lambda res: pf.compare(res, res), "one list"),
        (lambda res: pf.compare([res, res], ["a", "a"]), "name of its own"),
        (lambda res: pf.compare([res], terms=["x11"]), "Did you mean 'x1'"),
        (lambda res: pf.compare([res], terms={"x1": "a", "x2": "a"}), "two terms"),
        (lambda res: pf.compare([res], stars=[5]), "stars"),
        (lambda res: pf.compare([res]).as_latex("a}b"), "plain text"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pf.InputError, match=message):
        call(models()["fair"])


def intervals(panel):
    return [line.get_xdata() for line in panel.lines if line.get_gid() == "interval"]


def test_the_plot_draws_each_interval():
    res = models()["fair"]
    (panel,) = res.plot("coefficients", alpha=0.1).axes
    assert_allclose(intervals(panel), res.conf_int(0.1)[1:])
    labels = [label.get_text() for label in panel.get_yticklabels()]
    assert labels == ["Sensitive attributes", "age", "sex[T.m]", "Predictors", "x1", "x2"]
    _, own = plt.subplots()
    assert res.plot("coefficients", estimates="ratios", ax=own) is own.figure
    assert own.get_xscale() == "log"
    assert_allclose(intervals(own), res.ratios()[["conf_low", "conf_high"]])


def test_the_plot_of_several_models_or_classes():
    figure = pf.compare(models()).plot()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(models())
    assert len(intervals(figure.axes[0])) == 6 + 4 + 4
    panels = fit("multinomial", TABLE, r=0.05).plot("coefficients").axes
    assert [panel.get_title() for panel in panels] == [f"grade = {k}" for k in "abc"]


def test_names_stay_text_in_the_plot():
    figure = awkward().plot()
    figure.canvas.draw()
    assert r"\$x\$" in [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert [text.get_text().strip() for text in figure.legends[0].get_texts()] == ["<script>", "_b"]


def test_a_hundred_labels_do_not_overlap():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 102))).add_prefix("v")
    figure = pf.frrm("v0 ~ .", table, sensitive="v1", r=0.001).plot("coefficients")
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 103
    assert all(above.y0 > below.y1 for above, below in pairwise(boxes))


@pytest.mark.parametrize("kind", [list, pd.Index, pd.Series, np.array])
def test_names_may_come_in_any_kind_of_list(kind):
    res = models()["fair"]
    assert pf.compare([res], terms=kind(["x2", "x1"])).tidy()["term"].tolist() == ["x2", "x1"]
    panels = res.plot("groups", by=kind(["sex", "age"])).axes
    assert [panel.get_title() for panel in panels] == ["Predictions by sex", "Predictions by age"]
