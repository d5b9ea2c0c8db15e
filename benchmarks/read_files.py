"""Time read_table on a clean CSV beside pandas and pyarrow: python -m benchmarks.read_files."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from pyfairml.files import read_table

ROWS = 1_000_000
READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    "read_table": read_table,
    "pandas, exact floats": lambda path: pd.read_csv(path, float_precision="round_trip"),
    "pandas, default": pd.read_csv,
    "pyarrow": lambda path: csv.read_csv(path).to_pandas(),
}


def main() -> None:
    """Print the least CPU time of three runs of each reader."""
    rng = np.random.default_rng(0)
    columns = {
        **{f"x{at}": rng.normal(size=ROWS) for at in range(6)},
        "age": rng.integers(18, 90, ROWS),
        "y": rng.integers(0, 2, ROWS),
        "sex": rng.choice(["Male", "Female"], ROWS),
        "region": rng.choice(["North", "South", "West"], ROWS),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        csv.write_csv(pa.table(columns), path)
        print(f"{ROWS:,} rows, {path.stat().st_size / 1e6:.0f} MB")
        for name, read in READERS.items():
            times = []
            for _ in range(3):
                start = time.process_time()
                read(path)
                times.append(time.process_time() - start)
            print(f"{name:22}{min(times):.2f} s")


if __name__ == "__main__":
    main()
