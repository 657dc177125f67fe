"""What `build inspect` shows of a model."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from modelbuild_xla import modules
from modelbuild_xla.dtypes import BY_MLIR
from modelbuild_xla.jaxlib_api import Operation, ir
from modelbuild_xla.stablehlo_model import StableHloModel, XlaDetails

_STRUCTURAL = ("func.func", "func.return", "stablehlo.return")


def inspect(folder: Path) -> dict[str, Any]:
    model = StableHloModel.read(folder)
    ops: Counter[str] = Counter()
    weights: Counter[str] = Counter()
    for name in model.originals:
        module = model.module(name)
        for op in modules.operations(module.operation):
            if op.name == "stablehlo.constant":
                weights.update(_stored_bytes(op))
            elif op.name not in _STRUCTURAL:
                ops[op.name.removeprefix("stablehlo.")] += 1

    interface = model.interface.to_json()
    details = {f"{dtype} weights": f"{size:,} bytes" for dtype, size in weights.most_common()}
    if model.interface.details_as(XlaDetails).elided:
        details = {"constants": "elided from the text"}
    sizes = {"weights": weights.total(), "state": sum(value.nbytes for value in model.state.values())}
    return {
        **{key: interface[key] for key in ("signatures", "state", "quantization")},
        "ops": dict(ops.most_common()),
        "sizes": {part: size for part, size in sizes.items() if size},
        "details": details,
    }


def _stored_bytes(constant: Operation) -> dict[str, int]:
    value, tensor = constant.attributes["value"], constant.result.type
    dtype = BY_MLIR.get(str(tensor.element_type))
    if dtype is None or not isinstance(value, ir.DenseElementsAttr) or value.is_splat:
        return {}
    return {dtype.numpy: math.prod(tensor.shape) * np.dtype(dtype.numpy).itemsize}
