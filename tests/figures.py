"""A fixture for tests that draw."""

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def close_figures():
    """Start and end each test of a module that imports this with no figure open."""
    plt.close("all")
    yield
    plt.close("all")
