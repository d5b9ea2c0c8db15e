"""Reading format 1, whose document was a dump of the first release's classes.

This turns it into a document of format 2, and so needs none of those classes. The numbers stay as
they were saved.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pyfairml.storage.design import design_from_format_1
from pyfairml.storage.schema import Document
from pyfairml.storage.values import LostFunction

_FAMILIES = {
    "outputs": "least squares on numeric",
    "binary-score": "least squares on binary",
    "class-scores": "least squares on classes",
}
_FIGURES = "goodness residual_squares statistics uncertainty unfairness_error baseline margins"


def upgrade(document: Document, array: Callable[[int], np.ndarray]) -> Document:
    """A document of format 1 in format 2. ``array`` fetches an array by its number."""
    estimator, fit, training, known = (
        _untagged(document[part], array) for part in ("estimator", "fit", "training", "known")
    )
    layout, inner = training["layout"], estimator.get("inner", estimator)
    name, arguments = _call(inner)
    if inner is not estimator:
        arguments["confidence"] = estimator["confidence"]
    arguments["cov_type"] = "cluster" if layout["has_groups"] else "HC1"
    arguments["outliers"] = "keep"
    settings, own = _OWN[fit["kind"]](fit)
    reads_s = fit["kind"] in ("ridge", "nclm") or name == "gaussian_eo" or inner.get("aware", False)
    return {
        "design": design_from_format_1(document["design"]),
        "model": {"name": name, "arguments": arguments, "choice": None},
        "training": {**training, **layout},
        "fit": {
            **fit,
            "family": _FAMILIES.get(fit["family"]["kind"], fit["family"]["kind"]),
            "needs_sensitive": reads_s,
            "settings": settings,
            "tables": (),
            "set_aside": {"counts": {}},
            "linear_predictor": fit if "linear" in fit else None,
            "own": own,
        },
        "figures": _figures(known, fit["family"]["kind"], layout["has_groups"]),
    }


def _untagged(data: Any, array: Callable[[int], np.ndarray]) -> Any:
    """Format 1's notation as plain data. A record keeps the last word of its tag as ``kind``."""
    match data:
        case list():
            return tuple(_untagged(item, array) for item in data)
        case {"npy": number}:
            return array(number)
        case {"record": "note", "fields": {"text": text, "warn": warn}}:
            return {"finding": text, "warn": warn, "advice": ""}
        case {"record": tag, "fields": fields}:
            values = {name: _untagged(value, array) for name, value in fields.items()}
            return {**values, "kind": tag.rpartition(".")[2]}
        case {"tuple": items}:
            return _untagged(items, array)
        case {"dict": items}:
            return dict(_untagged(items, array))
        case {"float": text}:
            return float(text)
        case {"function": name}:
            return LostFunction(str(name))
    return data


def _figures(known: dict[str, Any], family: str, has_groups: bool) -> dict[str, Any]:
    """The cached figures, with what format 1 implied in the keys that it lacked."""
    if statistics := known.get("statistics"):
        scale = statistics["sigma"] ** 2 if family in ("gaussian", *_FAMILIES) else 1.0
        statistics |= {"scale": scale, "notes": ()}
    if baseline := known.get("baseline"):
        # Its survival curves stayed level for ever.
        baseline |= {
            "strata": np.zeros(len(baseline["times"]), np.intp),
            "ends": np.array([np.inf]),
        }
    if error := known.get("unfairness_error"):
        error["cross_fitted"] = False
    for holder in (known, known.get("margins", {})):
        if uncertainty := holder.get("uncertainty"):
            uncertainty |= {"regions": uncertainty["pieces"], **_sampling(uncertainty, has_groups)}
    return {figure: known.get(figure) for figure in _FIGURES.split()}


def _sampling(uncertainty: dict[str, Any], has_groups: bool) -> dict[str, Any]:
    """The number of clusters and a bootstrap's arguments, which format 1 held only as words."""
    text = " ".join([uncertainty["description"], *(n["finding"] for n in uncertainty["notes"])])
    patterns = r"([\d,]+) clusters", r"seed (\d+)", r"([\d,]+) (?:bootstrap replicates f|resamples)"
    clusters, seed, counts = (
        [int(n.replace(",", "")) for n in re.findall(p, text)] for p in patterns
    )
    own_groups = bool(clusters) and not has_groups
    return {
        "n_clusters": clusters[0] if clusters else None,
        "resampling": {"n": max(counts), "seed": seed[0], "own_groups": own_groups}
        if seed
        else None,
    }


def _call(estimator: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The public function that an estimator came from, and its keywords."""
    arguments = dict(estimator)
    kind, family = arguments.pop("kind"), arguments.pop("family", {}).get("kind")
    if kind == "ridge":
        mixture = arguments["definition"]
        arguments["definition"] = mixture[0][0] if len(mixture) == 1 else dict(mixture)
        if family == "gaussian":
            return "frrm", arguments
        return "fgrrm", {"family": family, **arguments}
    if kind == "zafar":
        return "zlm" if family == "gaussian" else "zlrm", arguments
    if kind == "gaussian-eo":
        return "gaussian_eo", {"r": arguments["r"]}
    if kind == "facil":
        arguments |= {name: _kernel(arguments[name]) for name in ("kernel", "sensitive_kernel")}
    return kind, arguments


def _kernel(kernel: dict[str, Any]) -> str:
    if kernel["kind"] == "matern":
        return f"matern{kernel['twice_nu']}2"
    return "quadratic" if kernel.get("degree") == 2 else kernel["kind"]


def _ridge(fit: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    basis, reference = fit["basis"], fit["reference"]
    if reference is not None:
        reference = reference / basis["scale"][: len(basis["sensitive"]), None]
    settings = {name: fit[name] for name in ("lambda_r", "lambda_", "engine")}
    return settings, {"unpenalised": reference}


def _facil(fit: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format 1 kept every fit along μ as a low-rank update of the one at μ = 0."""
    shared, mu, nobs = fit["tradeoff"], fit["mu"], fit["nobs"]
    strength, loading, start = shared["strength"], shared["loading"], shared["start"]
    steps = np.zeros(len(strength)) if mu == 0 else 1 / (1 / mu + strength)
    lost = steps @ loading**2
    is_constant = mu == np.inf and lost.sum() > shared["explained"] * (1 - 1e-9)
    shift = start if is_constant else shared["directions"] @ (steps[:, None] * loading)
    solution = {
        **shared,
        "coefs": start - shift,
        "free": start,
        "noise": np.maximum(shared["unexplained"] + lost, 0.0) * nobs / (nobs - 1),
        "removed": shared["directions"] * np.sqrt(steps),
    }
    basis = fit.get("basis", fit["scaling"])
    return {"mu": mu, **fit["settings"]}, {**fit, "solution": solution, "basis": basis}


#: For each kind of fit, what gives its ``settings`` and its own part of the document.
_OWN = {
    "ridge": _ridge,
    "nclm": lambda fit: ({"lambda_": fit["lambda_"]}, {}),
    "zafar": lambda fit: ({"max_abs_cov": fit["limit"], "lambda_": 0.0}, {}),
    "kernel": _facil,
    "linear-kernel": _facil,
}
