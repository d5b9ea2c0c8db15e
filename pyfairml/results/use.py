"""Applying a model to rows."""

from functools import partial
from typing import Any, Literal

from pyfairml.fitted.predictions import for_rows, predict_survival, predictions
from pyfairml.results.base import Members


class Use(Members):
    """Applying a model to rows."""

    def predict(
        self,
        data: Any = None,
        type: Literal["response", "link", "class"] = "response",
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> Any:
        """Predict for each row of ``data``, keeping its index. An incomplete row gets NaN.

        For a Dask frame or a folder of Parquet files, the result is a lazy Dask series or frame.

        Args:
            data: A table or the path of a file. By default, the training rows.
            type: ``"response"`` gives the mean, the event's probability, a frame of class
                probabilities, or Cox's hazard ratio exp(η). ``"link"`` gives η, and ``"class"``
                the most probable label.
            offset: The new rows' offset, if the model has one and ``data`` lacks its column.
            exposure: The same for the exposure.
        """
        return predictions(self._trained, type, data, offset, exposure)

    def predict_survival(self, data: Any = None, times: Any = None, *, offset: Any = None) -> Any:
        """A Cox model's probability of surviving past each time.

        The frame has the rows of ``data``, and one column for each of ``times``, which by default
        are the training event times. A curve stays level after the last of those.
        """
        trained = self._trained
        trained.baseline  # noqa: B018  (known before any partition asks for it)
        return for_rows(trained, partial(predict_survival, times=times), data, offset)
