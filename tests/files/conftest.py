import warnings

import pytest

from pyfairml import FairModelWarning, read_table


@pytest.fixture(autouse=True)
def no_unexpected_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", FairModelWarning)
        yield


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it."""

    def run(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return run
