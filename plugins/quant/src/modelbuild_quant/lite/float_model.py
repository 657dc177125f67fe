"""The float model that every mode starts from, and the names of its layers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelbuild import BuildError
from modelbuild_formats import Interface
from modelbuild_quant.lite.aliases import remove_aliases
from modelbuild_quant.lite.learned import remove_rounding
from modelbuild_quant.patterns import Layer, chosen_modes
from modelbuild_quant.scheme import Scheme
from modelbuild_tflite import MODEL_FILE
from modelbuild_tflite.toolkit import Model, flatbuffer, read_model

#: Ends the name of a tensor that holds the same values as another, in a different type.
TWIN_SUFFIX = "#q"
#: With a number, ends the name of a tensor that was added inside a layer.
PART_SUFFIX = "#part"
_PART = re.compile(PART_SUFFIX + r"\d+$")
#: A model of fewer bytes runs so quickly that it is measured on more samples.
_SMALL_BYTES = 2**20
_MAIN_NODE = re.compile(r"(?i)/[^/]*(conv|matmul|depthwise|einsum|gather)[^/]*$")


class FloatModel:
    """A `tflite.model` folder. Its tensors get unique names, which identify them in every variant."""

    def __init__(self, folder: Path) -> None:
        self.interface = Interface.read(folder)
        self.size = (folder / MODEL_FILE).stat().st_size
        self.model: Model = read_model(folder)
        _make_names_unique(self.model)
        #: Set if it comes from quantization-aware training.
        self.learned = remove_rounding(self.model)
        _refuse_quantized(self.model, self.interface)
        #: The signatures that `model` lacks because they repeat another, with that other.
        self.aliases = remove_aliases(self.model)
        #: Each op's layer, in the model's order, by the op's `layer_key`.
        self.layers = dict(_layers(self.model))
        self.is_small = self.size < _SMALL_BYTES

    def refuse_learned(self, wanted: str) -> None:
        if self.learned:
            raise BuildError(
                f"the source is already quantized: it was trained for int8, and cannot take {wanted}",
                hint="write `quantization: int8`, which uses the ranges that it learned",
                code="already_quantized",
                key="quantization",
            )

    def chosen_modes(self, scheme: Scheme) -> dict[str, str]:
        """By layer key: the mode of each layer that `skip` or `layers` singles out."""
        by_name = chosen_modes(scheme, list(self.layers.values()))
        return {key: by_name[layer.name] for key, layer in self.layers.items() if layer.name in by_name}


def layer_key(subgraph: Any, op: Any) -> str:
    """The `op_key` of the source's op that this one is, or is a part of."""
    return _PART.sub("", op_key(subgraph, op))


def op_key(subgraph: Any, op: Any) -> str:
    """The name of an op's first output in the float model; empty for an op that has no output."""
    return (
        flatbuffer.tensor_name(subgraph.tensors[op.outputs[0]]).removesuffix(TWIN_SUFFIX)
        if op.outputs
        else ""
    )


def _refuse_quantized(model: Model, interface: Interface) -> None:
    narrow = Counter(
        flatbuffer.dtype_name(tensor)
        for subgraph in model.subgraphs
        for tensor in subgraph.tensors
        if flatbuffer.is_quantized(tensor)
        or (flatbuffer.dtype_name(tensor) == "float16" and flatbuffer.is_constant(model, tensor))
    )
    if narrow:
        found = interface.quantization or "it has {1} {0} tensors".format(*narrow.most_common(1)[0])
        raise BuildError(
            f"the source is already quantized ({found})",
            hint="remove `quantization` from this target, or give it the float model as its source",
            code="already_quantized",
            key="quantization",
        )


def _make_names_unique(model: Model) -> None:
    taken: set[str] = set()
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            tensor.name = _unused(flatbuffer.tensor_name(tensor) or "tensor", taken).encode()


def _layers(model: Model) -> Iterator[tuple[str, Layer]]:
    taken: set[str] = set()
    for subgraph, op in flatbuffer.operators(model):
        if not (key := layer_key(subgraph, op)):
            continue
        # The converter joins the names of the nodes that it fused.
        origins = [name for name in key.split(";") if name] or [key]
        if op.outputs[0] in subgraph.outputs:
            # An output has lost its layer's name. Its port has another, and its weights may still have it.
            constants = [
                tensor
                for tensor in flatbuffer.tensors_at(subgraph, op.inputs)
                if flatbuffer.is_constant(model, tensor)
            ]
            names = (name for tensor in constants for name in flatbuffer.tensor_name(tensor).split(";"))
            origins = [
                *_port_names(model, subgraph, op.outputs[0]),
                *origins,
                *(name for name in names if not name.startswith("arith.constant")),
            ]
        name = next((name for name in reversed(origins) if _MAIN_NODE.search(name)), origins[0])
        yield key, Layer(_unused(name, taken), flatbuffer.op_name(model, op), tuple(origins))


def _port_names(model: Model, subgraph: Any, index: int) -> list[str]:
    definitions = (each for each in model.signatureDefs if model.subgraphs[each.subgraphIndex] is subgraph)
    return [port.name.decode() for each in definitions for port in each.outputs if port.tensorIndex == index]


def _unused(name: str, taken: set[str]) -> str:
    unique, count = name, 1
    while unique in taken:
        count += 1
        unique = f"{name}#{count}"
    taken.add(unique)
    return unique
