"""Files in each format that was ever released still load, and give the numbers that they gave."""

import json
import zipfile

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from pyfairml.storage import migrations
from pyfairml.storage.registry import RECORDS
from tests.storage.write_saved import SAVED, fields, figures

CURRENT = SAVED / f"v{migrations.VERSION}"


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize(
    "file", sorted(SAVED.glob("*/*.pfm")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_a_released_file_gives_its_numbers(file):
    known = expected(file.parent)
    found = figures(pf.load(file), pd.DataFrame(known["rows"]))
    assert found.keys() == known["models"][file.stem].keys()
    for name, values in known["models"][file.stem].items():
        assert_allclose(found[name], values, rtol=1e-8, atol=1e-10, err_msg=name)


def test_every_version_has_its_files_and_its_step():
    versions = range(1, migrations.VERSION + 1)
    assert set(migrations.MIGRATIONS) == set(versions[:-1])
    for folder in (SAVED / f"v{version}" for version in versions):
        assert {file.stem for file in folder.glob("*.pfm")} == set(expected(folder)["models"])


def test_no_stored_field_changes_without_a_new_version():
    assert fields() == expected(CURRENT)["fields"], migrations.__doc__


def test_the_files_hold_every_type_that_can_be_stored():
    documents = []
    for file in CURRENT.glob("*.pfm"):
        with zipfile.ZipFile(file) as archive:
            documents.append(json.loads(archive.read("model.json")))
    assert [
        tag for tag in RECORDS if not any(True for _ in migrations.records(documents, tag))
    ] == []
