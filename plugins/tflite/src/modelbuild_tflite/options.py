"""The keys of a target's `options`, by the stage that takes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from modelbuild import UsageError, option
from modelbuild_tflite.op_versions import Release

RUNTIME_HELP = "Where the model runs. `micro` is TFLite Micro, and adds `<name>.cc` and `<name>.h`."


@dataclass(frozen=True)
class ConvertOptions:
    flex_ops: bool = option(False, "Keep ops that have no builtin as TensorFlow ops, for the Flex delegate.")
    custom_ops: bool = option(False, "Keep unknown ops as custom ops, whose kernels the app registers.")
    converter_flags: Mapping[str, Any] = option({}, "Fields of the converter's `ConverterFlags`, by name.")


@dataclass(frozen=True)
class ExportOptions:
    runtime: Literal["litert", "micro"] = option("litert", RUNTIME_HELP)
    min_runtime: Release | None = option(None, 'The oldest runtime that must load the model, such as "2.14".')
    resource_variables: bool = option(True, "Allow variables that keep their values from call to call.")
    metadata: Mapping[str, str] = option({}, "Text entries to store in the model's metadata, by name.")

    def __post_init__(self) -> None:
        if "min_runtime_version" in self.metadata:
            raise UsageError(
                "the metadata entry `min_runtime_version` is worked out from the model's ops",
                hint="remove it; to set a limit, use `options.min_runtime`",
                key="options.metadata.min_runtime_version",
            )
