"""What a quantizer needs of the check: calibration samples, the verdict on a trial, and `layers.json`.

This loads NumPy, so import it inside a stage's `run`.
"""

from modelbuild_check.layers import LayerLoss, write_layers
from modelbuild_check.samples import write_calibration
from modelbuild_check.verdict import Failure, Judgement, judge

__all__ = ["Failure", "Judgement", "LayerLoss", "judge", "write_calibration", "write_layers"]
