"""Runs a model, or parts of it, on calibration samples, in memory that their number does not change."""
