"""Runs stages on a Dask cluster. `executor` and `pool` are the client's side, `task` the worker's."""
