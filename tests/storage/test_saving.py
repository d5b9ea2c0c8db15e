"""What a saved model keeps, what it leaves out, and what a bad file is told."""

import json
import pickle
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pyfairml as pf
from tests.every_model import MODELS, fit_named
from tests.simulate import SENSITIVE, formula, simulate

TABLE, NEW = simulate(200), simulate(20, seed=1)
quiet = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")


def fit(formula="y ~ x1 + x2", table=TABLE, **options):
    return pf.frrm(formula, table, sensitive=SENSITIVE, r=0.05, **options)


@pytest.fixture
def file(tmp_path):
    fit().save(tmp_path / "model.pfm")
    return tmp_path / "model.pfm"


def rewrite(file, edit=lambda document: None, **members):
    """Change the JSON of a saved model, or replace its first array."""
    with zipfile.ZipFile(file) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(content["model.json"])
    edit(document)
    content["model.json"] = json.dumps(document)
    content["arrays/0.npy"] = members.get("array", content["arrays/0.npy"])
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in content.items():
            archive.writestr(name, data)


@quiet
@pytest.mark.parametrize("name", MODELS)
def test_a_model_survives_saving_twice_and_pickling(name, tmp_path):
    res, first, second = fit_named(name), tmp_path / "1.pfm", tmp_path / "2.pfm"
    res.save(first)
    pf.load(first).save(second)
    assert first.read_bytes() == second.read_bytes()
    joblib.dump(res, tmp_path / "model.joblib")
    for copy in (pf.load(second), joblib.load(tmp_path / "model.joblib")):
        assert_array_equal(copy.predict(NEW), res.predict(NEW))
        assert str(copy.summary()) == str(res.summary())


def test_levels_keep_their_types(tmp_path):
    table = TABLE.assign(
        flag=TABLE.x2 > 0,
        band=pd.cut(TABLE.x1, 3),
        code=TABLE.region.map({"east": 1, "north": 2, "west": 10}),
        text=TABLE.region.map({"east": "1", "north": "<b>", "west": "Zoë"}),
    ).assign(text=lambda t: np.roll(t.text, 1))
    res = fit("y ~ flag + band + C(code) + text", table)
    res.save(tmp_path / "model.pfm")
    assert_array_equal(pf.load(tmp_path / "model.pfm").predict(table), res.fittedvalues)


def test_the_file_holds_no_rows(tmp_path):
    sizes = []
    for n in (200, 20_000):
        fit(table=simulate(n)).save(tmp_path / "model.pfm")
        sizes.append((tmp_path / "model.pfm").stat().st_size)
    assert sizes[1] < sizes[0] + 200


def test_a_kernel_model_says_which_rows_it_holds(tmp_path):
    with pytest.warns(pf.FairModelWarning, match="predictors of 200 of the 200 training rows"):
        fit_named("facil").save(tmp_path / "model.pfm")


def test_a_kernel_function_is_refused_before_anything_is_written(tmp_path):
    res = pf.facil("y ~ x1", TABLE, sensitive="age", r=0.5, kernel=lambda a, b: (1 + a @ b.T) ** 2)
    with pytest.raises(pf.InputError, match="holds no code"):
        res.save(tmp_path / "model.pfm")
    assert list(tmp_path.iterdir()) == []
    assert_array_equal(pickle.loads(pickle.dumps(res)).predict(NEW), res.predict(NEW))


def test_a_definition_keeps_only_its_name(tmp_path):
    def share(fit):
        return np.var(fit.S @ fit.alpha) / np.var(fit.eta)

    res = fit(definition=share).bootstrap(20)
    with pytest.warns(pf.FairModelWarning, match="Only the name of your function 'share'"):
        res.save(tmp_path / "model.pfm")
    loaded = pf.load(tmp_path / "model.pfm")
    assert str(loaded.summary()) == str(res.summary())
    with pytest.raises(pf.FairModelError, match="'share'"):
        loaded.unfairness(NEW)


def test_your_own_transform_needs_trust(tmp_path):
    def squash(x):
        return x / (1 + abs(x))

    res = pf.frrm("y ~ squash(x1)", TABLE, sensitive=SENSITIVE, r=0.05)
    with pytest.warns(pf.FairModelWarning, match="trusted=True"):
        res.save(tmp_path / "model.pfm")
    with pytest.raises(pf.InputError, match="trusted=True"):
        pf.load(tmp_path / "model.pfm")
    assert_array_equal(pf.load(tmp_path / "model.pfm", trusted=True).predict(NEW), res.predict(NEW))


@pytest.mark.parametrize("code", ["open('ran', 'w') and abs(", "np.save('ran', ", "eval("])
def test_code_written_into_a_file_is_not_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit("y ~ np.tanh(x1)").save("model.pfm")

    def edit(document):
        document.update(json.loads(json.dumps(document).replace("np.tanh(", code)))

    rewrite(tmp_path / "model.pfm", edit)
    with pytest.raises(pf.InputError, match="trusted=True"):
        pf.load("model.pfm").predict(NEW)
    assert [path.name for path in tmp_path.iterdir()] == ["model.pfm"]


def test_a_failed_write_keeps_the_old_file(file, monkeypatch):
    def fail(*args, **kwargs):
        raise OSError(28, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(pf.InputError, match="No space left"):
        fit("y ~ x1").save(file)
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("share", [0.001, 0.3, 0.99])
def test_a_truncated_file(file, share):
    content = file.read_bytes()
    file.write_bytes(content[: int(share * len(content))])
    with pytest.raises(pf.InputError, match="cut short or damaged"):
        pf.load(file)


def test_a_changed_byte_is_refused_or_changes_nothing(file):
    content, right, refused = file.read_bytes(), pf.load(file).predict(NEW), 0
    places = np.random.default_rng(0).integers(len(content), size=60)
    for at in places:
        file.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        try:
            assert_array_equal(pf.load(file).predict(NEW), right)
        except pf.InputError:
            refused += 1
    assert refused > len(places) / 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "It is empty"), (pickle.dumps({}), "It is a pickle"), (b"y,x\n1,2\n", "not a saved")],
)
def test_a_file_of_another_kind(tmp_path, content, cause):
    (tmp_path / "model.pfm").write_bytes(content)
    with pytest.raises(pf.InputError, match=cause):
        pf.load(tmp_path / "model.pfm")


def test_a_folder_a_workbook_and_no_file(tmp_path):
    NEW.to_excel(tmp_path / "rows.xlsx")
    for name, cause in (("", "folder"), ("rows.xlsx", "not a saved"), ("none.pfm", "No such file")):
        with pytest.raises(pf.InputError, match=cause):
            pf.load(tmp_path / name)


def test_a_newer_file_asks_for_an_upgrade(file):
    rewrite(file, lambda document: document.update(version=document["version"] + 1))
    with pytest.raises(pf.InputError, match="Upgrade pyfairml"):
        pf.load(file)


def test_a_pickled_array_is_not_unpickled(file, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    rewrite(file, array=(tmp_path / "objects.npy").read_bytes())
    with pytest.raises(pf.InputError, match="not the array that it claims to be"):
        pf.load(file)


def test_a_file_that_unpacks_too_far_is_not_read(file):
    rewrite(file)
    assert pf.load(file).nobs == 200  # merely zipped again
    rewrite(file, array=bytes(20_000_000))
    with pytest.raises(pf.InputError, match="would unpack"):
        pf.load(file)


@quiet
@pytest.mark.parametrize("name", MODELS)
def test_the_file_does_not_depend_on_what_was_called_first(name, tmp_path):
    model, text, arguments = MODELS[name]
    fresh, used = (model(text, TABLE, sensitive=SENSITIVE, **arguments) for _ in range(2))
    used.get_margeff(), used.audit(permutations=0), used.get_prediction(NEW).summary_frame()
    fresh.save(tmp_path / "fresh.pfm")
    used.save(tmp_path / "used.pfm")
    assert (tmp_path / "fresh.pfm").read_bytes() == (tmp_path / "used.pfm").read_bytes()


@quiet
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "cox"])
@pytest.mark.parametrize("definition", ["sp-komiyama", "eo-conditional", "if-berk"])
def test_unfairness_on_other_rows_needs_no_first_stage(family, definition, tmp_path):
    other = simulate(300, seed=5)
    res = pf.fgrrm(
        formula(family), TABLE, sensitive=SENSITIVE, r=0.1, family=family, definition=definition
    )
    res.save(tmp_path / "model.pfm")
    found, right = pf.load(tmp_path / "model.pfm").unfairness(other), res.unfairness(other)
    assert found.value == pytest.approx(right.value, rel=1e-9)
    assert found.components == pytest.approx(right.components, rel=1e-9)
    assert found.conf_int() == pytest.approx(right.conf_int(), rel=1e-7)
