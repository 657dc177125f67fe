"""The arithmetic of `GRAPH_MODES`, for a quantizer of any format. It loads NumPy, so import it inside `run`.

The stage holds `settings.scheme` as a field, lists `layers.json` in `writes`, and sets its interface's
`quantization` to `scheme.label`. All that is left to it is to find its constants and to replace them.
"""

from modelbuild_quant.narrowing import Narrow, Weight, narrow_weights

__all__ = ["Narrow", "Weight", "narrow_weights"]
