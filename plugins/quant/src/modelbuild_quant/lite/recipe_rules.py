"""Refuses the rules of a recipe that ai-edge-quantizer would pass over in silence."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ai_edge_quantizer import algorithm_manager, qtyping

from modelbuild import UsageError, did_you_mean

_CHOICES = {
    "granularity": qtyping.QuantGranularity,
    "dtype": qtyping.TensorDataType,
    "compute_precision": qtyping.ComputePrecision,
    "operation": qtyping.TFLOperationName,
}


def check_rules(rules: Sequence[Mapping[str, Any]], tensor_names: Sequence[str]) -> None:
    for number, rule in enumerate(rules, 1):
        _check_choices(rule, number)
        # Given only ranges, it would label the float weights as integers.
        if rule["algorithm_key"] == algorithm_manager.AlgorithmName.GPTQ:
            raise bad_recipe(
                f"rule {number} of the recipe asks for GPTQ, whose statistics calibration does not take",
                "use `mode: weight_int4` with `calibration`, which rounds by the same method",
            )
        if rule["algorithm_key"] != algorithm_manager.AlgorithmName.NO_QUANTIZE:
            _check_supported(rule, number)
        # ai-edge-quantizer searches an op's output names, each followed by a semicolon.
        if not any(re.search(rule["regex"], name + ";") for name in tensor_names):
            raise UsageError(
                f"the recipe's regex `{rule['regex']}` matches no layer",
                hint="the `layers` in the report of any quantized build of this model have the names",
                code="pattern_unmatched",
                key="quantization.recipe",
            )


def bad_recipe(message: str, hint: str | None) -> UsageError:
    return UsageError(message, hint=hint, code="bad_recipe", key="quantization.recipe")


def _check_choices(settings: Mapping[str, Any], number: int) -> None:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            _check_choices(value, number)
        elif key in _CHOICES and value not in (choices := [each.value for each in _CHOICES[key]]):
            upper = str(value).upper()
            hint = f"write `{upper}`" if upper in choices else did_you_mean(upper, choices)
            raise bad_recipe(f"rule {number} of the recipe has an unknown `{key}`: `{value}`", hint)


def _check_supported(rule: Mapping[str, Any], number: int) -> None:
    config, refusal = qtyping.OpQuantizationConfig.from_dict(rule["op_config"]), ""
    for operation in qtyping.TFLOperationName:
        try:
            algorithm_manager.check_op_quantization_config(rule["algorithm_key"], operation, config)
            return
        except ValueError as error:
            refusal = str(error) if operation == qtyping.TFLOperationName.FULLY_CONNECTED else refusal
    raise bad_recipe(
        f"rule {number} of the recipe suits no op, and would be ignored: {refusal.split('. ')[0][:200]}",
        "check its `algorithm_key` and `op_config`",
    )
