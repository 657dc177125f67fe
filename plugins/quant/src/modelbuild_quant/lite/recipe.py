"""Applies an ai-edge-quantizer recipe, with the ranges from this plugin's own calibration."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_quantizer.quantizer import Quantizer

from modelbuild import BuildError, UsageError
from modelbuild_quant.lite.aliases import restore_aliases
from modelbuild_quant.lite.editing import compact
from modelbuild_quant.lite.float_model import FloatModel
from modelbuild_quant.lite.ranges import Calibration
from modelbuild_quant.lite.variant import Variant
from modelbuild_tflite.toolkit import Model, flatbuffer

_HINT = "write a JSON list of rules, each with `regex`, `operation`, `algorithm_key` and `op_config`"


def apply_recipe(source: FloatModel, path: Path, calibration: Calibration | None) -> Variant:
    try:
        rules = json.loads(path.read_bytes())
        quantizer = Quantizer(bytearray(flatbuffer.to_bytes(source.model)), list(rules))
        expressions = [re.compile(rule["regex"]) for rule in rules]
    except (ValueError, KeyError, TypeError, OSError, re.error) as error:
        raise _bad_recipe(f"{path} is not a recipe: {type(error).__name__}: {error}", _HINT) from error
    if not rules:
        raise _bad_recipe(f"{path} has no rules", _HINT)
    _require_matches(source.model, expressions)
    if not quantizer.need_calibration:
        calibration = None
    elif calibration is None:
        raise _bad_recipe(
            "the recipe quantizes activations, which needs samples", "add `calibration: samples.npz`"
        )

    ranges = calibration.ranges if calibration else {}
    statistics = {
        name: {"min": np.array([low], np.float32), "max": np.array([high], np.float32)}
        for name, (low, high) in ranges.items()
    }
    try:
        result = quantizer.quantize(
            statistics or None, enable_progress_bar=False, enable_progress_report=False
        )
    except Exception as error:
        raise BuildError(
            f"ai-edge-quantizer cannot apply {path}: {error}",
            hint="change the recipe, or use one of the modes",
            code="quantization_failed",
            key="quantization.recipe",
        ) from error
    model = flatbuffer.parse(bytearray(result.quantized_model))
    if not any(
        flatbuffer.is_quantized(tensor) or flatbuffer.dtype_name(tensor) == "float16"
        for tensor in _tensors(model)
    ):
        raise _bad_recipe(
            "the recipe quantizes nothing in this model", "check its `operation` and `op_config`"
        )
    compact(model)
    restore_aliases(model, source.aliases, source.interface)
    return Variant(source, "recipe", model, calibration)


def _require_matches(model: Model, expressions: list[re.Pattern[str]]) -> None:
    # ai-edge-quantizer searches an op's output names, each followed by a semicolon.
    names = [flatbuffer.tensor_name(tensor) + ";" for tensor in _tensors(model)]
    for expression in expressions:
        if not any(map(expression.search, names)):
            raise UsageError(
                f"the recipe's regex `{expression.pattern}` matches no layer",
                hint="the `layers` in the report of any quantized build of this model have the names",
                code="pattern_unmatched",
                key="quantization.recipe",
            )


def _tensors(model: Model) -> list[Any]:
    return [tensor for subgraph in model.subgraphs for tensor in subgraph.tensors]


def _bad_recipe(message: str, hint: str) -> UsageError:
    return UsageError(message, hint=hint, code="bad_recipe", key="quantization.recipe")
