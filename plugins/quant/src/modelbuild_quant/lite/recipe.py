"""Applies an ai-edge-quantizer recipe, with the ranges from this plugin's own calibration."""

from __future__ import annotations

import copy
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_quantizer.quantizer import Quantizer

from modelbuild import BuildError
from modelbuild_quant.lite.aliases import restore_aliases
from modelbuild_quant.lite.editing import compact
from modelbuild_quant.lite.float_model import FloatModel
from modelbuild_quant.lite.ranges import Calibration
from modelbuild_quant.lite.recipe_rules import bad_recipe, check_rules
from modelbuild_quant.lite.variant import Draft, Variant
from modelbuild_quant.scheme import Scheme
from modelbuild_tflite.toolkit import Model, flatbuffer

_HINT = "write a JSON list of rules, each with `regex`, `operation`, `algorithm_key` and `op_config`"


def apply_recipe(source: FloatModel, path: Path, calibration: Calibration | None) -> Variant:
    source.refuse_learned("a recipe")
    try:
        rules = json.loads(path.read_bytes())
        quantizer = Quantizer(_without_signatures(source.model), list(rules))
        check_rules(rules, list(map(flatbuffer.tensor_name, _tensors(source.model))))
    except (ValueError, KeyError, TypeError, OSError, re.error) as error:
        raise bad_recipe(f"{path} is not a recipe: {type(error).__name__}: {error}", _HINT) from error
    if not rules:
        raise bad_recipe(f"{path} has no rules", _HINT)
    if not quantizer.need_calibration:
        calibration = None
    elif calibration is None:
        raise bad_recipe(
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
    _restore_signatures(model, source.model)
    if not any(
        flatbuffer.is_quantized(tensor) or flatbuffer.dtype_name(tensor) == "float16"
        for tensor in _tensors(model)
    ):
        raise bad_recipe(
            "the recipe quantizes nothing in this model", "check its `operation` and `op_config`"
        )
    compact(model)
    restore_aliases(model, source.aliases, source.interface)
    return Variant(source, Scheme("recipe"), Draft(source.model, ranges), model, calibration)


def _without_signatures(model: Model) -> bytearray:
    bare = copy.copy(model)
    bare.signatureDefs = []
    return bytearray(flatbuffer.to_bytes(bare))


def _restore_signatures(model: Model, source: Model) -> None:
    """ai-edge-quantizer replaces a subgraph's ports, and would miss a signature that has one tensor twice."""
    model.signatureDefs = copy.deepcopy(source.signatureDefs)
    for definition in model.signatureDefs:
        for side in ("inputs", "outputs"):
            before, after = (
                getattr(each.subgraphs[definition.subgraphIndex], side) for each in (source, model)
            )
            for port in getattr(definition, side):
                port.tensorIndex = after[before.index(port.tensorIndex)]


def _tensors(model: Model) -> list[Any]:
    return [tensor for subgraph in model.subgraphs for tensor in subgraph.tensors]
