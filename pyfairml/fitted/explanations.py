"""What each term and each variable adds to a row's prediction, against the training means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.arguments import check_count, check_flag
from pyfairml.core.errors import InputError, UnavailableError, listing
from pyfairml.core.types import Array, Indices
from pyfairml.design.sample import Sample
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.estimator import Fit, LinearFit
from pyfairml.rows.block import Block, Columns


def _contributions(fit: Fit, parts: Sequence[Indices]) -> Callable[[Block], Array]:
    """What gives η, less η with each set of columns at its training mean: (n, parts, K)."""
    centre = fit.centre
    if isinstance(fit, LinearFit):
        slopes = np.zeros((len(centre), len(parts), fit.linear.coefs.shape[1]))
        for j, at in enumerate(parts):
            slopes[at, j] = fit.linear.coefs[1 + at]
        flat = slopes.reshape(len(centre), -1)
        return lambda block: block.columns.dot(flat, centre).reshape(len(block), *slopes.shape[1:])

    def of_block(block: Block) -> Array:
        eta, found = fit.link(block), []
        for at in parts:
            values = block.columns.array()
            values[:, at] = centre[at]
            found.append(eta - fit.link(replace(block, columns=Columns.of(values))))
        return np.stack(found, axis=1)

    return of_block


def _read_terms(model: FittedModel) -> list[tuple[Any, Indices]]:
    """The terms that prediction reads, each with the positions of its columns in Z."""
    design = model.design
    every = [*design.sensitive, *design.predictors]
    ends = np.cumsum([len(term.names) for term in every])
    found = list(zip(every, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    return found if model.fit.needs_sensitive else found[len(design.sensitive) :]


def terms(model: FittedModel, sample: Sample) -> pd.DataFrame:
    """Each term's contribution to η. With several classes, each heads its own columns."""
    fit = model.fit
    if not isinstance(fit, LinearFit):
        raise UnavailableError(
            "A kernel fit is not a sum of terms. Use reasons(data) for the variables that moved "
            "each row's score, or fit with kernel='linear'."
        )
    read, constant = _read_terms(model), fit.linear.coefs[0]
    contributions = _contributions(fit, [at for _, at in read])
    labels, outputs = pd.Index([term.label for term, _ in read]), model.outputs(len(constant))
    if outputs is not None:
        labels = pd.MultiIndex.from_product([outputs, labels])

    def of_block(block: Block) -> Array:
        return contributions(block).transpose(0, 2, 1).reshape(len(block), len(labels))

    table = model.frame_by_row(sample, of_block, labels)
    table.attrs["constant"] = float(constant[0]) if outputs is None else constant.tolist()
    return table


@dataclass(frozen=True, eq=False)
class Reasons:
    """A checked request for reasons, which is called with a model and its rows.

    Attributes:
        names: The name of each possible reason.
        parts: The positions in Z of its columns.
        output: The column of the prediction that is the score.
        sign: 1 if a reason is what raised that column, and −1 if it is what lowered it.
        top: The number of reasons for a row.
        meaning: What a reason is, in words.
    """

    names: tuple[str, ...]
    parts: tuple[Indices, ...]
    output: int
    sign: int
    top: int
    meaning: str

    @classmethod
    def of(cls, model: FittedModel, top: int, positive: Any, lowered: bool) -> "Reasons":
        """Check the arguments of ``Results.reasons``."""
        output, sign, score = _score(model, positive)
        lowered, found = check_flag("lowered", lowered), _interacting(model)
        if not found:
            raise UnavailableError("This model has no predictors, so a score has no reasons.")
        return cls(
            tuple(" & ".join(variables) for variables, _ in found),
            tuple(at for _, at in found),
            output,
            -sign if lowered else sign,
            check_count("top", top),
            f"the variables that most {'lowered' if lowered else 'raised'} {score}",
        )

    def __call__(self, model: FittedModel, sample: Sample) -> pd.DataFrame:
        fit, contributions = model.fit, _contributions(model.fit, self.parts)
        top = min(self.top, len(self.names))

        def of_block(block: Block) -> Array:
            eta, moved = block.with_offset(fit.link(block)), contributions(block)
            if eta.shape[1] == 1:
                # On the scale of η no order is lost where a probability rounds to 0 or 1.
                falls = fit.family.inverse_link(eta + 1e-6) < fit.family.inverse_link(eta)
                effects = np.where(falls, -moved[:, :, 0], moved[:, :, 0])
            else:
                without = (eta[:, None] - moved).reshape(-1, eta.shape[1])
                others = fit.family.inverse_link(without)[:, self.output].reshape(moved.shape[:2])
                effects = fit.family.inverse_link(eta)[:, [self.output]] - others
            order = np.argsort(-self.sign * effects, axis=1, kind="stable")[:, :top]
            codes = np.full((len(block), self.top), np.nan)
            counts = self.sign * np.take_along_axis(effects, order, axis=1) > 0
            codes[:, :top] = np.where(counts, order, np.nan)
            return codes

        labels = pd.Index([f"reason_{k}" for k in range(1, self.top + 1)])
        codes = model.frame_by_row(sample, of_block, labels).fillna(-1).astype(int)
        columns = {k: pd.Categorical.from_codes(codes[k], self.names) for k in labels}
        table = pd.DataFrame(columns, codes.index)
        table.attrs["meaning"] = self.meaning
        return table


def _score(model: FittedModel, positive: Any) -> tuple[int, int, str]:
    """The column of the prediction that is the score, whether it rises with it, and its name."""
    design = model.design
    choices = design.response.classes or model.design.response.outputs
    if positive is not None:
        at = [j for j, choice in enumerate(choices) if str(choice) == str(positive)]
        at = at or [j for j, choice in enumerate(choices) if choice == positive]
    elif len(design.response.classes) == 2:
        at = [(model.fit.decision_rule() or (0.5, 1))[1]]
    else:
        at = [0] if len(choices) == 1 else []
    if not at:
        start = "Say" if positive is None else f"positive={positive!r} is not known. Say"
        raise InputError(f"{start} which of {listing(choices)} the score is for, with positive=.")
    if not design.response.classes:
        return at[0], 1, f"the prediction of {choices[at[0]]}"
    name = f"the probability that {design.response.label} is {choices[at[0]]}"
    return (0, 2 * at[0] - 1, name) if len(model.design.response.outputs) == 1 else (at[0], 1, name)


def _interacting(model: FittedModel) -> list[tuple[list[str], Indices]]:
    """The sets of variables that share terms, each with its columns.

    How an interaction's contribution splits between its variables depends on their origins, and
    only the sum does not.
    """
    found: list[tuple[list[str], Indices]] = []
    for term, at in _read_terms(model):
        names = [v for f in model.design.factors_of([term]) for v in f.variables]
        joined = [part for part in found if set(part[0]) & set(names)]
        found = [part for part in found if not set(part[0]) & set(names)]
        names = list(dict.fromkeys([*(name for part in joined for name in part[0]), *names]))
        found.append((names, np.concatenate([*(part[1] for part in joined), at])))
    return found
