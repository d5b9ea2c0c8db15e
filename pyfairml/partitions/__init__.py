"""Tables larger than memory, as partitions that Dask works on. Imported only when one is given."""
