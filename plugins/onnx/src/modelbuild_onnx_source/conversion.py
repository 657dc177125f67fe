"""From an `onnx.model` to a `tf.model`: the ports and the state around the translated graph."""

from __future__ import annotations

from dataclasses import replace

import onnx_ir as ir
import tensorflow as tf

from modelbuild import BuildError
from modelbuild_formats import InputLandmarks, Interface, Repairs, Tensor, listed
from modelbuild_onnx_source import folder, ports
from modelbuild_onnx_source.layout import Layout, port_order
from modelbuild_onnx_source.repairs import MixedFloat16, NarrowedFloat64, StaticBatch, UnrolledRnn
from modelbuild_onnx_source.translation.table import Loops
from modelbuild_onnx_source.translation.translator import Translation
from modelbuild_onnx_source.translation.values import Value
from modelbuild_tf import Needs
from modelbuild_tf.toolkit import FrozenModel, from_function


def convert(
    model: ir.Model, interface: Interface, needs: Needs, layout: Layout, integers: bool, repairs: Repairs
) -> FrozenModel:
    translation = Translation(model, loops=Loops(static_lists=needs.static_loops), integers=integers)
    repairs.apply(MixedFloat16(), translation)
    is_narrowed = needs.float32 and repairs.apply(NarrowedFloat64(), translation)
    if needs.static_batch:
        repairs.apply(StaticBatch(), translation)
    if needs.no_loops:
        repairs.apply(UnrolledRnn(), translation)
    inputs = ports.inputs_of(model)
    _require_tensors(ports.describe(inputs), ports.describe(model.graph.outputs))
    state = {name: model.graph.initializers[name] for name in (tensor.name for tensor in interface.state)}
    variables = {
        name: tf.Variable(translation.constant(start.const_value).tensor(), name=name)
        for name, start in state.items()
    }

    def call(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        values = (Value(x, port_order(x.shape.rank, layout)) for x in tensors)
        given = dict(zip(inputs, values, strict=True))
        given |= {state[name]: Value(variable.read_value()) for name, variable in variables.items()}
        pairs = zip(model.graph.outputs, translation.run(given), strict=True)
        results = {port.name: _typed(port, value) for port, value in pairs}
        for name, variable in variables.items():
            variable.assign(results.pop(folder.next_value(name)).cast(variable.dtype).tensor())
        names = dict.fromkeys(port.name for port in interface.signature().outputs)
        outputs = (value.tensor(port_order(value.rank, layout)) for value in results.values())
        return dict(zip(names, outputs, strict=True))

    specs = {port.name: _spec(port, layout) for port in ports.describe(inputs)}
    frozen = from_function(call, specs, Needs(), repairs)
    precision = "float32" if is_narrowed and interface.precision == "float64" else interface.precision
    made = (*interface.repairs, *frozen.interface.repairs)
    facts = replace(frozen.interface, precision=precision, quantization=interface.quantization, repairs=made)
    return replace(frozen, interface=_with_examples(facts, interface, layout))


def _with_examples(interface: Interface, source: Interface, layout: Layout) -> Interface:
    """The graph does not show which shapes it was traced with."""

    def completed(marks: InputLandmarks) -> InputLandmarks:
        shape = source.landmarks_of("serving_default").of(marks.name).example
        return replace(marks, example=tuple(shape[axis] for axis in port_order(len(shape), layout)))

    landmarks = (replace(each, inputs=tuple(map(completed, each.inputs))) for each in interface.landmarks)
    return replace(interface, landmarks=tuple(landmarks))


def _require_tensors(inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> None:
    if odd := [
        f"`{port.name}` ({port.dtype})" for port in (*inputs, *outputs) if port.dtype not in ports.TYPES
    ]:
        raise BuildError(
            f"a port cannot have the type of {listed(odd, form='{}')}",
            hint="export the model with other ports, or choose earlier tensors with `source.outputs`",
            code="unsupported_signature",
            key="source",
        )
    if unranked := [port.name for port in inputs if port.shape is None]:
        raise BuildError(
            f"the model does not say how many dimensions {listed(unranked)} has",
            hint="give its `shape` under `source.inputs`",
            code="unknown_shape",
            key="source",
        )


def _spec(port: Tensor, layout: Layout) -> tf.TensorSpec:
    shape = port.shape or ()
    return tf.TensorSpec([shape[axis] for axis in port_order(len(shape), layout)], port.dtype)


def _typed(port: ir.Value, value: object) -> Value:
    """In the type that the model declares, which is not always the one computed in."""
    if not isinstance(value, Value):
        raise BuildError(
            f"`{port.name}` is a sequence or an optional, and outputs must be tensors",
            hint="choose other tensors with `source.outputs`",
            code="unsupported_signature",
            key="source",
        )
    return value.cast(tf.as_dtype(ports.type_name(port.dtype))) if port.dtype else value
