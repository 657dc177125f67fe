"""Runs each artifact beside its source and judges the difference. See docs/checks.md.

These names are cheap to import. `modelbuild_check.toolkit` has more, and loads NumPy.
"""

from modelbuild_check.planning import CALIBRATION_SAMPLES, check_settings, plan_tuning_samples
from modelbuild_check.settings import Check
from modelbuild_data import SampleSource

__all__ = ["CALIBRATION_SAMPLES", "Check", "SampleSource", "check_settings", "plan_tuning_samples"]
