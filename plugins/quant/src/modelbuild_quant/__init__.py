"""The target key `quantization`. See docs/quantization.md.

These names are cheap to import. They are for a plugin that quantizes a format of its own.
"""

from modelbuild_quant.planning import plan_calibration_samples
from modelbuild_quant.quantizer import QUANTIZERS, Quantizer
from modelbuild_quant.scheme import GRAPH_MODES, Scheme
from modelbuild_quant.settings import Quantization

__all__ = ["GRAPH_MODES", "QUANTIZERS", "Quantization", "Quantizer", "Scheme", "plan_calibration_samples"]
