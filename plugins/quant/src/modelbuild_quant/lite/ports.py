"""Gives a model integer inputs and outputs.

x: float32 -> QUANTIZE -> ... -> DEQUANTIZE -> y: float32     becomes     x: int8 -> ... -> y: int8
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from modelbuild import BuildError
from modelbuild_quant.lite import editing
from modelbuild_quant.lite.float_model import TWIN_SUFFIX
from modelbuild_quant.lite.kernels import DEQUANTIZE_VERSIONS, QUANTIZE_VERSIONS
from modelbuild_quant.lite.ranges import Ranges, range_of
from modelbuild_quant.lite.token_ids import token_ids
from modelbuild_quant.scheme import ACTIVATION_TYPES, Scheme
from modelbuild_tflite.toolkit import Model, flatbuffer


def set_port_types(model: Model, scheme: Scheme, ranges: Ranges) -> list[str]:
    """Retype the ports that are float32, but for those that hold token ids. Returns warnings of these."""
    warnings = []
    for index in sorted({definition.subgraphIndex for definition in model.signatureDefs}):
        subgraph = model.subgraphs[index]
        ports = _Ports(model, subgraph, ACTIVATION_TYPES[scheme.mode], ranges)
        definitions = [definition for definition in model.signatureDefs if definition.subgraphIndex == index]
        ids = token_ids(model, subgraph) if scheme.port_types.inputs != "float32" else set()
        warnings += [
            f"input `{port.name.decode()}` stays float32: it holds whole numbers, such as token ids, "
            f"and {scheme.port_types.inputs} would round them into others"
            for definition in definitions
            for port in definition.inputs
            if port.tensorIndex in ids
        ]
        for side, retype in (("inputs", ports.retype_input), ("outputs", ports.retype_output)):
            if (dtype := getattr(scheme.port_types, side)) == "float32":
                continue
            old = getattr(subgraph, side)
            new = {
                i: retype(i, dtype) if editing.is_float(subgraph.tensors[i]) and i not in ids else i
                for i in dict.fromkeys(old)
            }
            setattr(subgraph, side, [new[i] for i in old])
            for entry in (entry for definition in definitions for entry in getattr(definition, side)):
                entry.tensorIndex = new[entry.tensorIndex]
    return warnings


@dataclass(frozen=True)
class _Ports:
    model: Model
    subgraph: Any
    activations: str
    ranges: Ranges

    def retype_input(self, real: int, dtype: str) -> int:
        ops = self.subgraph.operators
        if entry := next((op for op in self._ops("QUANTIZE") if op.inputs == [real]), None):
            ops.remove(entry)
        port = inner = entry.outputs[0] if entry else self._calibrated_twin(real)
        if real in self.subgraph.outputs or any(real in op.inputs for op in ops):
            version = DEQUANTIZE_VERSIONS[self.activations]
            ops.insert(0, flatbuffer.new_op(self.model, "DEQUANTIZE", version, [inner], [real]))
        if dtype == "uint8":
            port = self._unsigned_twin(inner)
            ops.insert(0, flatbuffer.new_op(self.model, "QUANTIZE", 1, [port], [inner]))
        return self._named_as(port, real)

    def retype_output(self, real: int, dtype: str) -> int:
        ops = self.subgraph.operators
        last = next((op for op in self._ops("DEQUANTIZE") if op.outputs == [real]), None)
        if last and self._is_activation(last.inputs[0]):
            port = inner = last.inputs[0]
            if not any(real in op.inputs for op in ops):
                ops.remove(last)
        else:
            port = inner = self._calibrated_twin(real)
            ops.append(
                flatbuffer.new_op(
                    self.model, "QUANTIZE", QUANTIZE_VERSIONS[self.activations], [real], [inner]
                )
            )
        if dtype == "uint8":
            port = self._unsigned_twin(inner)
            ops.append(flatbuffer.new_op(self.model, "QUANTIZE", 1, [inner], [port]))
        return self._named_as(port, real)

    def _ops(self, name: str) -> list[Any]:
        return [op for op in self.subgraph.operators if flatbuffer.op_name(self.model, op) == name]

    def _is_activation(self, index: int) -> bool:
        tensor = self.subgraph.tensors[index]
        return flatbuffer.dtype_name(tensor) == self.activations and not flatbuffer.is_constant(
            self.model, tensor
        )

    def _calibrated_twin(self, real: int) -> int:
        """An integer tensor for a port whose neighbours stayed float."""
        tensor = self.subgraph.tensors[real]
        name = flatbuffer.tensor_name(tensor).removesuffix(TWIN_SUFFIX)
        if (bounds := self.ranges.get(name) or range_of(self.model, tensor, self.ranges)) is None:
            raise BuildError(
                f"`{name}` cannot become {self.activations}: calibration found no finite range for it",
                hint="give samples for every signature; after a Flex op, leave `io` at float32",
                code="port_not_calibrated",
                key="quantization.io",
            )
        low, high = min(bounds[0], 0), max(bounds[1], 0)
        if self.activations == "int16":
            parameters = editing.affine(max(-low, high) / 32767 or 1)
        else:
            scale = (high - low) / 255 or 1
            parameters = editing.affine(scale, round(-low / scale) - 128)
        return flatbuffer.add_tensor(self.subgraph, tensor, self.activations, f"port{real}", 0, parameters)

    def _unsigned_twin(self, signed: int) -> int:
        tensor = self.subgraph.tensors[signed]
        parameters = editing.affine(tensor.quantization.scale, int(tensor.quantization.zeroPoint[0]) + 128)
        return flatbuffer.add_tensor(self.subgraph, tensor, "uint8", "", 0, parameters)

    def _named_as(self, port: int, real: int) -> int:
        tensors = self.subgraph.tensors
        tensors[port].name = tensors[real].name
        tensors[real].name += TWIN_SUFFIX.encode()
        return port
