"""The real tables behind the reference results, cut from statsmodels' and lifelines' data.

The tests call `real_table`. Run as a script, this writes the same tables to a folder for R.
"""

import sys
from pathlib import Path

import pandas as pd

REAL_TABLES = ("anes", "randhie", "rossi", "rossi_extended", "heart")


def real_table(name: str) -> pd.DataFrame:
    """Return a few hundred rows of a data set, with categorical columns as text."""
    from lifelines.datasets import load_rossi, load_stanford_heart_transplants
    from statsmodels.datasets import anes96, randhie

    if name == "anes":
        table = anes96.load_pandas().data.iloc[::2]
        return table.assign(
            vote=table["vote"].map({0: "Clinton", 1: "Dole"}),
            party=pd.cut(table["PID"], [-1, 1, 4, 6], labels=["dem", "ind", "rep"]).astype(str),
        ).reset_index(drop=True)
    if name == "randhie":
        return randhie.load_pandas().data.iloc[::50].reset_index(drop=True)
    if name == "rossi_extended":  # made-up entry times, weights, clusters and offsets
        table = load_rossi()
        row = table.index.to_numpy()
        return table.assign(
            entry=(row % 3 > 0) * (row * 7 % table["week"]),
            weight=0.25 + row % 4 / 2,
            site=row % 40,
            shift=row % 5 / 4,
            record=pd.cut(table["prio"], [-1, 1, 3, 99], labels=["a", "b", "c"]).astype(str),
        )
    return {"rossi": load_rossi, "heart": load_stanford_heart_transplants}[name]()


if __name__ == "__main__":
    for table_name in REAL_TABLES:
        real_table(table_name).to_csv(Path(sys.argv[1]) / f"{table_name}.csv", index=False)
