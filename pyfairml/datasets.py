"""The data sets of R's fairml package, and flchain from its survival package, as frames."""

import hashlib
import io
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.errors import FairModelError, InputError, listing, suggestion

__all__ = ["load", "names"]

_BASE_URL = "https://raw.githubusercontent.com/cran"
_FAIRML = "fairml/f1dac101d2f9f5a47f7a5ce3140a381b75325866"  # version 0.8
_OTHER_PACKAGES = {"flchain": "survival/e4f35ec7d7d7da14bf678a48c4304bb57d7047bb"}
_FOLDER_VARIABLE = "PYFAIRML_DATA"

# Seconds to connect, and to wait for more bytes. A firewall that drops packets gives no other sign.
_TIMEOUT = (3.0, 15.0)
_RETRIES = 2

_SHA256 = {
    "adult": "2b111fe89665a1bb49630ba8f90ab92c07981e618135cdb80ded1b309ca85b32",
    "bank": "a7bfc5897d7e76eb0d5586906d0e43047d638d2093aea38aad142df370b6db61",
    "communities.and.crime": "e877e4ba53d51d386be39b1c50ddbb3e6b656820a2e8f51dff64afdd5a612437",
    "compas": "d79bf5bf760746177b43bc838bc50b361c585cb1e0a021297f90d31c11ebf374",
    "drug.consumption": "190ca8b3838f93b5d41571fc2690dcdbd5062579ec217a6807e538d1b3572a80",
    "flchain": "c515cd351432508ec661f21cf96bf16a0030b924d476e6c16a44e32d0ce13878",
    "german.credit": "b13b8d3d37bceed77751c0e77bdb8a5041f9c044761f8d84328090f78edab3b7",
    "health.retirement": "03f0b62e38c2d8e60e585000efa902fc70e6ae7a60a5e731910fd667c2a3ec6f",
    "law.school.admissions": "d270972df4787b2da3650f01e9176be53cdbcef2fd3032c8045a2a8d029c4308",
    "national.longitudinal.survey": (
        "55f24894ec3a091de48ed67218bdef93199f2a0c7917b9ff8af31ef744a727e7"
    ),
    "obesity.levels": "7e5ed2b45a5da58a877bcf48cb994b508d34bffacedfbd91b88484898a6fc353",
    "vu.test": "2e0e423ac8c30dc7e700038d30b2c1120fa721f3dd630a23ca23ca693048850a",
}
#: An installed survival package has no .rda file, so a folder may hold what write.csv makes of it.
_CSV_SHA256 = {"flchain": "c8268f7e6a56fb7175cf066371d431982085232bfe4eef739c85839050f8e963"}


def names() -> list[str]:
    """Return the names that `load` accepts, in alphabetical order."""
    return sorted(_SHA256)


def load(name: str) -> pd.DataFrame:
    """Return one of R fairml's data sets, or ``"flchain"``.

    The file is downloaded on first use and cached. If the environment variable ``PYFAIRML_DATA``
    names a folder, it is read from there and nothing is downloaded. Either way its SHA-256 is
    checked.

    Args:
        name: The name in R, such as ``"german.credit"``; underscores may stand for the dots.

    Returns:
        A new frame with rows numbered from 0. Factors are categories, in R's order of levels.
    """
    name = _known_name(name)
    folder = os.environ.get(_FOLDER_VARIABLE)
    content = _read_local(name, Path(folder).expanduser()) if folder else _download(name)
    if hashlib.sha256(content).hexdigest() == _CSV_SHA256.get(name):
        in_r = defaultdict(lambda: "float64", sex="category", chapter="category", futime="int64")
        return pd.read_csv(io.BytesIO(content), dtype=in_r)

    import rdata

    return _to_frame(rdata.read_rda(io.BytesIO(content))[name])


def _known_name(name: object) -> str:
    spelt = name.replace("_", ".") if isinstance(name, str) else repr(name)
    if spelt in _SHA256:
        return spelt
    # "law" is too short to be close to "law.school.admissions", but can mean nothing else.
    holding = [known for known in _SHA256 if spelt.casefold() in known.split(".")]
    hint = f" Did you mean {holding[0]!r}?" if len(holding) == 1 else suggestion(spelt, _SHA256)
    raise InputError(
        f"There is no data set named {name!r}.{hint} Choose from {listing(names(), most=20)}."
    )


def _url(name: str) -> str:
    return f"{_BASE_URL}/{_OTHER_PACKAGES.get(name, _FAIRML)}/data/{name}.rda"


def _read_local(name: str, folder: Path) -> bytes:
    path = folder / f"{name}.rda"
    remedy = f"Save {_url(name)} as {path}, or unset {_FOLDER_VARIABLE} to have it downloaded."
    if name in _CSV_SHA256 and not path.exists() and path.with_suffix(".csv").exists():
        path = path.with_suffix(".csv")
    if not os.path.isdir(folder):
        raise InputError(
            f"{_FOLDER_VARIABLE} is set to {folder}, which is not a folder. Set it to the folder "
            f"that holds {path.name}, or unset it to have the file downloaded."
        )
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path.name} cannot be read from the {_FOLDER_VARIABLE} folder: {error.strerror}. "
            f"{remedy}"
        ) from None
    if hashlib.sha256(content).hexdigest() not in (_SHA256[name], _CSV_SHA256.get(name)):
        raise InputError(
            f"{path} is not the expected file: its SHA-256 differs, so it was changed or is from "
            f"another version. {remedy}"
        )
    return content


def _download(name: str) -> bytes:
    import pooch
    from requests import HTTPError, RequestException  # pooch's transport

    cache = pooch.os_cache("pyfairml")
    try:
        folder, _, file = _url(name).rpartition("/")
        registry = {file: f"sha256:{_SHA256[name]}"}
        store = pooch.create(cache, f"{folder}/", registry=registry, retry_if_failed=_RETRIES)
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT, chunk_size=1 << 16)
        path = store.fetch(file, downloader=downloader)
        return Path(path).read_bytes()
    except HTTPError as error:
        cause = f"the server refused ({error})"
    except RequestException as error:
        cause = f"the connection failed ({type(error).__name__}); you may be offline"
    except OSError as error:
        cause = f"the cache folder {cache} cannot be used ({error.strerror or error})"
    except ValueError:
        cause = "what arrived has the wrong SHA-256; a proxy or a sign-in page may be in the way"
    raise FairModelError(
        f"The data set {name!r} could not be downloaded: {cause}. Try again, or get {_url(name)} "
        f"by other means, put it in a folder, and set the environment variable "
        f"{_FOLDER_VARIABLE} to that folder."
    )


def _to_frame(table: Any) -> pd.DataFrame:
    """Make a plain frame of an R data frame, or of a list of vectors and matrices."""
    columns: dict[str, Any] = {}
    for label, values in table.items():
        if values.ndim == 2:
            labels = values.coords[values.dims[1]].values
            columns.update(zip(map(str, labels), np.asarray(values, float).T, strict=True))
        elif isinstance(values.dtype, pd.CategoricalDtype):
            columns[str(label)] = pd.Categorical(values).rename_categories(str)
        else:
            columns[str(label)] = _numbers(pd.Series(values))
    return pd.DataFrame(columns)


def _numbers(values: pd.Series) -> np.ndarray:
    missing = values.isna().to_numpy()
    if values.dtype.kind == "i" and not missing.any():
        return values.to_numpy(np.int64)
    # R's NA is a signalling NaN, on which numpy's arithmetic warns.
    return np.where(missing, np.nan, values.to_numpy(np.float64))
