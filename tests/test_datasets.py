import hashlib
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pooch
import pytest
import rdata

from pyfairml import FairModelError, InputError, datasets

ROOT = Path(__file__).parents[1]

# From R: rows, columns, missing values, factors, and the sum over columns of
# sum(as.double(x) * seq_along(x), na.rm = TRUE), which depends on the order of rows and of levels.
IN_R = {
    "adult": (30162, 14, 0, 9, 51267787010.3),
    "bank": (40195, 19, 0, 11, 4.25108893644e12),
    "communities.and.crime": (1969, 104, 1160, 0, 187612383.38),
    "compas": (5855, 16, 0, 3, 968152911.764),
    "drug.consumption": (1885, 31, 0, 24, 511323926),
    "flchain": (7874, 11, 7055, 2, 185532055114.2),
    "german.credit": (1000, 21, 0, 14, 1697472239),
    "health.retirement": (38653, 27, 102333, 4, 5.18103499961e13),
    "law.school.admissions": (20800, 11, 0, 5, 27198546724.2),
    "national.longitudinal.survey": (4908, 18, 0, 7, 9453627310.85),
    "obesity.levels": (2111, 17, 0, 9, 342018677.024),
    "vu.test": (1000, 12, 0, 2, 102926744.201),
}
ORDERED_IN_R = {"national.longitudinal.survey": ["grade90", "genhealth"]}

TOY = pd.DataFrame(
    {
        "size": pd.Categorical(["small", "large", "small"], ["small", "large"]),
        "count": [3, 1, 2],
        "x": [0.5, np.nan, 2.0],
    }
)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Point downloads at a loopback port that refuses them, and the cache at an empty folder."""
    monkeypatch.delenv("PYFAIRML_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        monkeypatch.setattr(datasets, "_BASE_URL", f"http://127.0.0.1:{port.getsockname()[1]}")
        yield port


@pytest.fixture
def toy(monkeypatch, tmp_path):
    """The file of a small data set, registered as "toy.set"."""
    path = tmp_path / "files" / "toy.set.rda"
    path.parent.mkdir()
    rdata.write_rda(path, {"toy.set": TOY.set_axis([7, 8, 11])})
    monkeypatch.setitem(datasets._SHA256, "toy.set", hashlib.sha256(path.read_bytes()).hexdigest())
    return path


@pytest.fixture
def server(monkeypatch, toy):
    requested, failures = [], []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

        def do_GET(self):
            self.path = self.path[self.path.rindex("/") :]
            requested.append(self.path)
            self.send_error(failures.pop()) if failures else super().do_GET()

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=toy.parent)) as running:
        thread = threading.Thread(target=running.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setattr(datasets, "_BASE_URL", f"http://127.0.0.1:{running.server_port}")
        yield SimpleNamespace(requested=requested, failures=failures)
        running.shutdown()
        thread.join()


@pytest.fixture
def real_files(monkeypatch, shared):
    monkeypatch.setenv("PYFAIRML_DATA", str(shared / "data"))


def test_names_are_those_of_r():
    assert datasets.names() == list(IN_R)


@pytest.mark.parametrize("name", IN_R)
def test_equals_r(real_files, name):
    table = datasets.load(name)
    factors = table.select_dtypes("category")
    codes = table.assign(**{column: factors[column].cat.codes + 1 for column in factors})
    with np.errstate(invalid="raise"):
        total = np.nansum(codes.to_numpy(float) * np.arange(1, len(table) + 1)[:, None])

    assert (*table.shape, table.isna().sum().sum(), factors.shape[1]) == IN_R[name][:4]
    assert total == pytest.approx(IN_R[name][4], rel=1e-11)
    assert [c for c in factors if factors[c].cat.ordered] == ORDERED_IN_R.get(name, [])
    pd.testing.assert_index_equal(table.index, pd.RangeIndex(len(table)), exact=True)
    assert {type(label) for label in table} == {str}
    assert all(type(level) is str for c in factors for level in factors[c].cat.categories)
    assert set(map(str, table.dtypes)) <= {"category", "float64", "int64"}


def test_levels_keep_the_order_of_r(real_files):
    health = datasets.load("national_longitudinal_survey")["genhealth"]
    assert list(health.cat.categories) == ["Excellent", "Very Good", "Good", "Fair", "Poor"]


def test_vu_test_is_one_frame(real_files):
    assert list(datasets.load("vu.test")) == [
        *["X1", "X2", "X3", "S1", "S2", "S3"],
        *["gaussian", "binomial", "poisson", "time", "status", "multinomial"],
    ]


@pytest.mark.parametrize("name", IN_R)
def test_the_manual_gives_the_size(name):
    rows, columns = IN_R[name][:2]
    assert f"| `{name}` | {rows:,} × {columns} |" in (ROOT / "docs/datasets.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Adult", "adult"),
        ("compass", "compas"),
        ("german credit", "german.credit"),
        ("law", "law.school.admissions"),
        ("crime", "communities.and.crime"),
        ("drug_consumtion", "drug.consumption"),
    ],
)
def test_a_misspelt_name_gets_the_closest(typed, meant):
    with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
        datasets.load(typed)


@pytest.mark.parametrize("name", ["", "xyz", None, 3, ["adult"]])
def test_an_unknown_name_gets_the_list(name):
    with pytest.raises(InputError, match=r"Choose from 'adult', .*'vu.test'"):
        datasets.load(name)


def test_a_failed_download_is_tried_again(server):
    server.failures += [503, 502]
    pd.testing.assert_frame_equal(datasets.load("toy.set"), TOY)
    assert len(server.requested) == 3


def test_downloads_once(server):
    first = datasets.load("toy.set")
    pd.testing.assert_frame_equal(first, TOY)
    first.loc[0, "x"] = 9.0
    pd.testing.assert_frame_equal(datasets.load("toy_set"), TOY)
    assert server.requested == ["/toy.set.rda"]


def test_a_damaged_cache_is_replaced(server, tmp_path):
    datasets.load("toy.set")
    (tmp_path / "cache" / "toy.set.rda").write_bytes(b"half a file")
    pd.testing.assert_frame_equal(datasets.load("toy.set"), TOY)


def test_a_wrong_download_is_refused_and_not_kept(server, toy, tmp_path):
    toy.write_text("<html>Please sign in</html>")
    with pytest.raises(FairModelError, match=r"wrong SHA-256.*PYFAIRML_DATA"):
        datasets.load("toy.set")
    assert not list((tmp_path / "cache").iterdir())


def test_a_missing_download_gives_the_status(server):
    with pytest.raises(FairModelError, match=r"404.*PYFAIRML_DATA"):
        datasets.load("adult")


def test_an_unusable_cache_is_named(server, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with pytest.raises(FairModelError, match=r"cache folder.*PYFAIRML_DATA"):
        datasets.load("toy.set")


def test_offline_says_what_to_do():
    with pytest.raises(FairModelError, match=r"offline.*/adult\.rda.*PYFAIRML_DATA"):
        datasets.load("adult")


def test_a_silent_server_is_given_up(isolated, monkeypatch):
    isolated.listen()
    monkeypatch.setattr(datasets, "_TIMEOUT", (1.0, 0.05))
    with pytest.raises(FairModelError, match=r"Timeout.*PYFAIRML_DATA"):
        datasets.load("adult")


def test_a_local_folder_replaces_the_download(server, toy, monkeypatch):
    monkeypatch.setenv("PYFAIRML_DATA", str(toy.parent))
    pd.testing.assert_frame_equal(datasets.load("toy.set"), TOY)
    with pytest.raises(InputError, match=r"adult\.rda cannot be read.*unset PYFAIRML_DATA"):
        datasets.load("adult")
    assert server.requested == []


def test_a_local_file_is_checked_and_left_alone(toy, monkeypatch):
    monkeypatch.setenv("PYFAIRML_DATA", str(toy.parent))
    rdata.write_rda(toy, {"toy.set": TOY.head(2)})
    changed = toy.read_bytes()
    with pytest.raises(InputError, match="SHA-256 differs"):
        datasets.load("toy.set")
    assert toy.read_bytes() == changed


def test_the_variable_must_name_a_folder(toy, monkeypatch):
    monkeypatch.setenv("PYFAIRML_DATA", str(toy))
    with pytest.raises(InputError, match="not a folder"):
        datasets.load("toy.set")


def test_import_leaves_out_the_readers():
    code = "import sys, pyfairml.datasets; sys.exit(bool({'pooch', 'rdata'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
