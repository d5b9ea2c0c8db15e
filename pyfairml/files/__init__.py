"""Reading tables from files as people save them, and writing files safely."""

from pyfairml.files.read import read_table, read_with_defaults
from pyfairml.files.write import atomic_write, check_output, write_table

__all__ = ["atomic_write", "check_output", "read_table", "read_with_defaults", "write_table"]
