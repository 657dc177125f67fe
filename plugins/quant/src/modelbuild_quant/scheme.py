"""How a model is to be quantized, and for which runtime."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from modelbuild import option
from modelbuild_tflite import Release, first_release

WeightMode = Literal["none", "float16", "dynamic", "weight_int8", "weight_int4"]
IntegerMode = Literal["int8", "int16x8"]
Mode = WeightMode | IntegerMode
PortType = Literal["float32", "int8", "uint8", "int16"]

#: From the one that usually gives the smallest model.
MODES: tuple[Mode, ...] = ("weight_int4", "dynamic", "weight_int8", "int8", "int16x8", "float16", "none")
#: The modes that quantize activations too, and so need calibration, with the activations' type.
ACTIVATION_TYPES = {"int8": "int8", "int16x8": "int16"}
#: The modes that calibration samples improve.
REFINED_MODES = ("int8", "int16x8", "dynamic", "weight_int8", "weight_int4")
MICRO_MODES = ("none", "int8", "int16x8")
#: The modes of `toolkit.narrow_weights`, for a graph that goes on computing in float32.
GRAPH_MODES = ("none", "float16", "weight_int8")
#: The keys that only one mode uses.
MODE_OF_KEY = {"accumulation": "float16", "allow_bfloat16": "float16", "block_size": "weight_int4"}


@dataclass(frozen=True)
class PortTypes:
    """Different types for a model's inputs and its outputs."""

    inputs: PortType = option("float32", "The type of the inputs that are float32 in the source.")
    outputs: PortType = option("float32", "The type of the outputs that are float32 in the source.")


@dataclass(frozen=True, kw_only=True)
class ModeOptions:
    """The keys of `quantization` that adjust a mode."""

    per_channel: bool = option(True, "One scale for each channel of a weight, not one for all of it.")
    block_size: Literal[32, 64, 128, 256] | None = option(
        None, "For `weight_int4`: one scale for each block of this many weights of a dense layer."
    )
    io: PortType | PortTypes = option("float32", "For `int8` and `int16x8`: the type of inputs and outputs.")
    skip: tuple[str, ...] = option((), "Op types and layer patterns that stay float32.")
    layers: Mapping[str, WeightMode] = option(
        {}, "Op types and layer patterns that compute in float, each with the mode of its weights."
    )
    min_elements: int | None = option(
        None, "Weights with fewer elements stay float32. The default depends on the mode."
    )
    accumulation: Literal["float32", "float16"] = option(
        "float32", "For `float16`: the type in which the metadata lets a delegate accumulate."
    )
    allow_bfloat16: bool = option(False, "For `float16`: the metadata also lets a delegate use bfloat16.")
    refine: bool = option(
        True, "Win back accuracy with the calibration samples. False gives plain rounding and full ranges."
    )
    require_integer: bool = option(
        False, "For `int8` and `int16x8`: fail if any op between the ports computes in float."
    )

    @property
    def port_types(self) -> PortTypes:
        return self.io if isinstance(self.io, PortTypes) else PortTypes(self.io, self.io)

    @property
    def has_integer_ports(self) -> bool:
        return self.port_types != PortTypes()

    @property
    def is_integer_only(self) -> bool:
        """Whether it is meant for hardware on which a float op is slow or impossible."""
        return self.require_integer or self.has_integer_ports


@dataclass(frozen=True)
class Scheme(ModeOptions):
    """All that decides the bytes of the result, besides the model and its calibration."""

    mode: Mode | Literal["recipe"] = "none"

    @property
    def label(self) -> str:
        """The mode, as interfaces and reports give it."""
        return "mixed" if self.mode == "none" and self.layers else self.mode

    def changed_keys(self) -> dict[str, Any]:
        """The keys that are not at their defaults, as BUILD.yaml would give them."""
        defaults, values = dataclasses.asdict(Scheme()), dataclasses.asdict(self)
        return {key: values[key] for key, default in defaults.items() if values[key] != default}


@dataclass(frozen=True)
class Runtime:
    """What the result has to load in."""

    oldest: Release | None = None
    micro: bool = False

    def loads(self, op: str, version: int) -> bool:
        needed = first_release(op, version)
        return self.oldest is None or needed is None or needed <= self.oldest

    def has(self, release: Release) -> bool:
        """For a feature that came without a new op version."""
        return self.oldest is None or release <= self.oldest
