import pandas as pd
import pytest

import pyfairml as pf
from tests.simulate import simulate


@pytest.fixture(scope="session")
def awkward():
    """A model whose names and levels mean something to HTML, LaTeX, Markdown or a spreadsheet."""
    data = simulate(240)
    levels = {"east": "=1+1", "north": "$x$", "west": "<img src=x onerror=alert(1)>"}
    table = pd.DataFrame(
        {
            "</title>y": data["event"].map({0: "a_b & 5%", 1: "b|c *d* \\end{document}"}),
            "<script>": data["region"].map(levels),
            "a_b & 5%": data["x1"],
            "$x$": data["x2"],
            "=SUM(A1)": data["sex"].map({"f": "@女", "m": "{{ 7*7 }} << 7*7 >>"}),
        }
    )
    return pf.fgrrm("`</title>y` ~ .", table, sensitive=["<script>", "=SUM(A1)"], r=0.1), table
