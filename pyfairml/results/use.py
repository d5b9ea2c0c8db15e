"""Applying a model to rows."""

from typing import Any, Literal

import pandas as pd

from pyfairml.reporting import predictions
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

        Args:
            data: A table or the path of a file. By default, the training rows.
            type: ``"response"`` gives the mean, the event's probability, a frame of class
                probabilities, or Cox's hazard ratio exp(η). ``"link"`` gives η, and ``"class"``
                the most probable label.
            offset: The new rows' offset, if the model has one and ``data`` lacks its column.
            exposure: The same for the exposure.
        """
        sample = predictions.rows_to_predict(self._trained, data, offset, exposure)
        return predictions.predict(self._trained, sample, type)

    def predict_survival(
        self, data: Any = None, times: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """A Cox model's probability of surviving past each time.

        The frame has the rows of ``data``, and one column for each of ``times``, which by default
        are the training event times. A curve stays level after the last of those.
        """
        sample = predictions.rows_to_predict(self._trained, data, offset)
        return predictions.predict_survival(self._trained, sample, times)
