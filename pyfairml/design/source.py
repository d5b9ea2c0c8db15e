"""Old names, until their users have moved to ``table``."""

from pyfairml.design.table import Table as Source
from pyfairml.design.table import is_partitioned, is_path, open_data
from pyfairml.design.table import open_table as open_source

__all__ = ["Source", "is_partitioned", "is_path", "open_columns", "open_source"]


def open_columns(data: object, used: object) -> Source:
    return open_data(data, used=used, names=used)
