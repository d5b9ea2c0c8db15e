"""The result of ``get_prediction``: predictions with their errors and intervals."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from pyfairml.core.errors import UnavailableError
from pyfairml.core.types import Array
from pyfairml.design.sample import Sample
from pyfairml.fitted.effects import slopes
from pyfairml.fitted.estimates import level
from pyfairml.fitted.model import FittedModel
from pyfairml.inference.uncertainty import critical_value, percentiles
from pyfairml.rows.block import Block

_CELLS = 2**21


def residual_squares(model: FittedModel) -> Array:
    """The residual sum of squares of each response, if there are several."""
    fit = model.fit
    if model.design.response.classes or len(model.design.response.outputs) == 1:
        raise UnavailableError("The model has one response.")
    return model.figure(
        "residual_squares",
        lambda rows: model.usable(rows).sum(lambda b: b.weights @ (b.y - fit.link(b)) ** 2),
    )


def _dispersion(model: FittedModel) -> Array:
    """The dispersion of a new observation about its prediction, for each response."""
    if posterior := model.fit.posterior():
        return posterior[1]
    if len(model.design.response.outputs) == 1:
        return np.array([model.statistics.scale])
    df = model.statistics.df_resid
    return residual_squares(model) / (df if df > 0 else np.nan)


class Prediction:
    """Predictions with intervals, for the population's fair model.

    Arrays have a row for each row of the data, NaN where it is incomplete, and a column for each
    class or response where there are several.

    Attributes:
        predicted_mean: The predictions. They are also ``predicted``.
        se_mean: Their standard errors, first stage included. They are also ``se``.
        row_labels: The index of the data.
    """

    def __init__(self, model: FittedModel, sample: Sample, link: bool) -> None:
        self._model, self._sample = model, sample
        self._places = sample.label(np.arange(len(sample.index)), fill=sample is not model.sample)
        self.row_labels = self._places.index
        family = model.fit.family
        self._inverse: Callable[[Array], Array] = np.asarray if link else family.inverse_link
        self._is_linear = link or family.is_linear
        self._has_quantiles = family.has_quantiles and (family.is_linear or not link)
        resampled = getattr(model.figures.get("uncertainty"), "draws", None) is not None
        self._posterior = None if resampled else model.fit.posterior()
        self._source = None if self._posterior else model.uncertainty
        self._k = len(model.design.response.outputs)
        self._eta, self._eta_error, self._mean, self._error = self._pass(self._moments, 4)
        self.predicted = self.predicted_mean = self._full(self._mean)
        self.se = self.se_mean = self._full(self._error)

    @property
    def var_pred_mean(self) -> Array:
        """The square of ``se_mean``."""
        return self.se_mean**2

    @cached_property
    def se_obs(self) -> Array:
        """The standard error of a new observation, for least squares."""
        if not (self._has_quantiles and self._is_linear):
            raise UnavailableError("Only least squares on numbers has se_obs. Use conf_int.")
        return self._full(np.sqrt(self._error**2 + _dispersion(self._model)))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Lower and upper limits, along the second axis: of the mean, or of a new observation."""
        if not isinstance(obs, bool | np.bool_):  # statsmodels' other models take alpha first
            obs, alpha = False, obs
        source = self._source
        z = critical_value(level(self._model, alpha), source.df if source else np.inf)
        if obs:
            limits = self._of_observations(alpha)
        elif source and source.raw_draws is not None:
            limits = self._pass(lambda block: self._percentiles(block, alpha), 2)
        elif self._k > 1 and not self._is_linear:
            # A probability's interval is symmetric in its log odds, and so stays inside (0, 1).
            share = np.clip(self._mean, 1e-300, 1 - 1e-16)
            reach = z * self._error / (share * (1 - share))
            limits = [expit(logit(share) + sign * reach) for sign in (-1, 1)]
        elif (
            self._k > 1 and self._model.design.response.classes and self._inverse is not np.asarray
        ):
            limits = [np.clip(self._mean + sign * z * self._error, 0, 1) for sign in (-1, 1)]
        else:
            with np.errstate(over="ignore"):
                ends = [self._inverse(self._eta + s * z * self._eta_error) for s in (-1, 1)]
            limits = [np.minimum(*ends), np.maximum(*ends)]  # some links fall
        return np.stack([self._full(limit) for limit in limits], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions, errors and limits. Several classes each head their own columns."""
        model, limits = self._model, self.conf_int(alpha=alpha)
        values = {"mean": self.predicted, "mean_se": self.se}
        values |= {"mean_ci_lower": limits[:, 0], "mean_ci_upper": limits[:, 1]}
        if self._has_quantiles:
            limits = self.conf_int(True, alpha)
            values |= {"obs_ci_lower": limits[:, 0], "obs_ci_upper": limits[:, 1]}
        outputs = model.outputs(self._k)
        if outputs is None:
            return pd.DataFrame(values, self.row_labels)
        labels = pd.MultiIndex.from_product([outputs, list(values)])
        cells = np.stack(list(values.values()), axis=-1).reshape(-1, len(labels))
        return pd.DataFrame(cells, self.row_labels, labels)

    def __repr__(self) -> str:
        return f"<Predictions for {len(self.row_labels):,} rows: see summary_frame()>"

    def _of_observations(self, alpha: float) -> list[Array]:
        family, df = self._model.fit.family, self._source.df if self._source else np.inf
        if not self._has_quantiles:
            raise UnavailableError(
                f"These predictions of a {family.name} model have no interval for a new "
                "observation. Use the interval for the mean."
            )
        scale, shares = _dispersion(self._model), (alpha / 2, 1 - alpha / 2)
        return [family.quantile(share, self._mean, self._error, scale, df) for share in shares]

    def _full(self, values: Array) -> Array:
        padded = np.vstack([values, np.full(self._k, np.nan)])
        result = padded[self._places.fillna(-1).to_numpy(int)]
        return result[:, 0] if self._k == 1 else result

    def _pass(self, function: Callable[[Block], Any], count: int) -> list[Array]:
        """``count`` arrays (n, K) from a function, in pieces small enough to be made dense."""
        source, rows = self._source, self._sample.rows
        if not rows.layout.n_rows:
            return [np.zeros((0, self._k))] * count
        draws = () if source is None or source.raw_draws is None else source.raw_draws
        width = max(len(source.raw_cov) if source else 1, len(draws)) * self._k
        length = max(_CELLS // width, 1)

        def of_block(block: Block) -> Array:
            pieces = (block.take(slice(at, at + length)) for at in range(0, len(block), length))
            return np.vstack([np.hstack(function(piece)) for piece in pieces])

        return np.hsplit(rows.collect(of_block), count)

    def _features(self, block: Block) -> Array:
        return np.column_stack([np.ones(len(block)), self._model.fit.features(block).array()])

    def _moments(self, block: Block) -> tuple[Array, ...]:
        """η and the prediction, each with its standard error by the delta method."""
        eta, k = self._model.eta(block), self._k
        if self._posterior:
            cov = self._posterior[0](block)[:, :, None] * np.eye(k)
        else:
            assert self._source is not None
            features = self._features(block)
            half = features @ self._source.raw_cov.reshape(features.shape[1], -1)
            cov = np.einsum("ikdl,id->ikl", half.reshape(len(block), k, -1, k), features)
        jacobian = np.eye(k) if self._is_linear else slopes(self._inverse, eta)
        variances = (np.einsum("ikk->ik", cov), (jacobian @ cov * jacobian).sum(axis=-1))
        eta_error, error = (np.sqrt(np.maximum(variance, 0.0)) for variance in variances)
        return eta, eta_error, self._inverse(eta), error

    def _percentiles(self, block: Block, alpha: float) -> tuple[Array, ...]:
        assert self._source is not None and self._source.raw_draws is not None
        errors, k = self._source.raw_draws, self._k
        eta = self._model.eta(block) + self._features(block) @ errors.reshape(len(errors), -1, k)
        with np.errstate(over="ignore"):
            draws = self._inverse(eta.reshape(-1, k)).reshape(len(errors), -1)
        return tuple(percentiles(draws, alpha).reshape(2, -1, k))
