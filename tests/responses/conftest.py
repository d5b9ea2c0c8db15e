import pytest

from tests.design.tables import clean_table


@pytest.fixture
def df():
    return clean_table()
