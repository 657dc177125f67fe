"""`options.c_library`: a model compiled ahead of time, by way of C, to a library that needs only libc.

`ops` turns each op of StableHLO into C, `code` collects that and plans its memory, `sources` adds the
functions that users call, and `stages` has the system's compiler build it against `runtime.c`.
"""
