"""Fixes for known traps, one to a file. Importing this package is cheap; its modules are not."""

DROPPED_DIAGNOSTICS = "dropped_diagnostics"
MISSING_KERNEL = "missing_kernel"
