"""What quantizing did to a model, and how that reaches the report."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from modelbuild import Context
from modelbuild_check.toolkit import LayerLoss, write_layers

TOO_SMALL = "too small, or not a weight"
BEYOND_FLOAT16 = "its values are outside the range of float16"


@dataclass(frozen=True)
class FloatLayer:
    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Coverage:
    #: How many weights are stored in each type.
    weights: Mapping[str, int]
    quantized_ops: int
    ops: int
    float_layers: tuple[FloatLayer, ...]

    @property
    def weights_share(self) -> float:
        total = sum(self.weights.values())
        return (total - self.weights.get("float32", 0)) / total if total else 0.0

    def float_ops(self) -> str:
        """Such as `ELU (2), SIN`."""
        counts = Counter(layer.op for layer in self.float_layers)
        return ", ".join(op + (f" ({count})" if count > 1 else "") for op, count in counts.most_common())


@dataclass(frozen=True)
class Step:
    """A refinement that was tried, and the error at the model's outputs without and with it."""

    name: str
    kept: bool
    layers: int
    error_before: float
    error_after: float

    def to_json(self) -> dict[str, object]:
        errors = {"error_before": _short(self.error_before), "error_after": _short(self.error_after)}
        return dataclasses.asdict(self) | errors


def report(
    context: Context,
    mode: str,
    coverage: Coverage,
    losses: Mapping[str, float],
    effects: Mapping[str, float],
    **more: object,
) -> None:
    """Record `quantization` and `layers`, and leave the layers for a failed check to quote."""
    summary = {
        "mode": mode,
        "weights_share": round(coverage.weights_share, 4),
        "ops_share": round(coverage.quantized_ops / max(coverage.ops, 1), 4),
        "weights": coverage.weights,
        "float_layers": [dataclasses.asdict(layer) for layer in coverage.float_layers],
    }
    context.record("quantization", summary | more)
    layers = [
        LayerLoss(name, _short(error), _short(effects[name]) if name in effects else None)
        for name, error in losses.items()
    ]
    context.record("layers", list(map(dataclasses.asdict, layers)))
    write_layers(context.output, layers)
    if mode != "none" and not coverage.quantized_ops and not coverage.weights_share:
        cause = (
            "no weights are large enough to gain from it (`quantization.min_elements` lowers that limit), "
            "or all are skipped"
        )
        if any(layer.reason == BEYOND_FLOAT16 for layer in coverage.float_layers):
            cause = "its weights are outside the range of float16; `weight_int8` can hold them"
        context.warn(f"`{mode}` left the whole model float: {cause}")


def _short(error: float) -> float:
    """Four digits, so that the stage's output does not depend on the order of a sum."""
    return float(f"{error:.4g}")
