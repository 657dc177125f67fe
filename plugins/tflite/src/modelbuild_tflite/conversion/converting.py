"""`tflite.convert`."""

from __future__ import annotations

from modelbuild import BuildError, Context
from modelbuild_formats import Interface, Repairs, listed
from modelbuild_tf.toolkit import register_ops
from modelbuild_tflite import flatbuffer
from modelbuild_tflite.conversion.ports import order_ports
from modelbuild_tflite.conversion.session import Conversion
from modelbuild_tflite.export.verification import verify_outputs, verify_resources
from modelbuild_tflite.folder import write_folder
from modelbuild_tflite.options import ConvertOptions
from modelbuild_tflite.repairs.dropped_activation import DroppedActivation
from modelbuild_tflite.repairs.fake_quant_grid import FakeQuantGrid
from modelbuild_tflite.repairs.fft_length import FftLength
from modelbuild_tflite.repairs.flat_boxes import FlatBoxes
from modelbuild_tflite.repairs.grouped_conv3d import GroupedConv3d
from modelbuild_tflite.repairs.l2_epsilon import L2Epsilon
from modelbuild_tflite.repairs.long_slice import LongSlice
from modelbuild_tflite.repairs.missing_builtin import MissingBuiltin
from modelbuild_tflite.repairs.padded_nms import PaddedNms
from modelbuild_tflite.repairs.scattered_reverse import ScatteredReverse
from modelbuild_tflite.repairs.short_broadcast import ShortBroadcast
from modelbuild_tflite.repairs.soft_nms import SoftNms
from modelbuild_tflite.repairs.softplus_overflow import SoftplusOverflow
from modelbuild_tflite.repairs.tiny_arguments import TinyArguments
from modelbuild_tflite.repairs.zero_product import ZeroProduct

#: For a model that the converter accepts. The last changes no graph, so a later one would undo it.
_REPAIRS = (
    FakeQuantGrid(),
    FftLength(),
    GroupedConv3d(),
    L2Epsilon(),
    LongSlice(),
    SoftNms(),
    PaddedNms(),
    FlatBoxes(),
    ScatteredReverse(),
    ShortBroadcast(),
    SoftplusOverflow(),
    TinyArguments(),
    ZeroProduct(),
    DroppedActivation(),
)


def convert(options: ConvertOptions, context: Context) -> None:
    interface = Interface.read(context.input)
    if silent := [signature.name for signature in interface.signatures if not signature.outputs]:
        raise BuildError(
            f"the signature {listed(silent)} has no outputs, and a TFLite model needs one",
            hint="make the function return a tensor",
            code="unsupported_signature",
            key="source",
        )
    register_ops(interface)
    repairs = Repairs(context)
    conversion = Conversion(options, interface, context, lambda each: repairs.apply(MissingBuiltin(), each))
    conversion.run()
    for repair in _REPAIRS:
        repairs.apply(repair, conversion)
    inputs = (port for signature in interface.signatures for port in signature.inputs)
    if unranked := [port.name for port in inputs if port.shape is None]:
        context.warn(
            f"the rank of {listed(unranked)} is unknown, so it is stored as a scalar; "
            "give its shape under `source.inputs`"
        )
    for warning in conversion.warnings:
        context.warn(warning)
    model = conversion.model
    order_ports(model, interface)
    # A backend may ship this file as it is.
    verify_outputs(model, interface)
    verify_resources(model)
    flatbuffer.compact(model)
    write_folder(model, interface, context.output)
