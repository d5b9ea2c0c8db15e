"""Reading tables from files as people save them, and writing files safely."""

from pyfairml.files.atomic import atomic_write, check_output
from pyfairml.files.read import read_table
from pyfairml.files.write import check_table_path, write_table

__all__ = ["atomic_write", "check_output", "check_table_path", "read_table", "write_table"]
